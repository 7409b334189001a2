# Requires KMEANSD_API_KEYS and REDIS_PASSWORD. See docs/deployment.md.
name: kmeansd

x-redis-password: &redis-password ${REDIS_PASSWORD:?set it to a secret of letters and digits}

x-role: &role
  build: .
  init: true
  restart: unless-stopped
  env_file:
    - path: kmeansd.env
      required: false
  # The API runs kernels too, for predictions.
  volumes:
    - kernels:/var/cache/kmeansd
    # Only to measure the free space of Redis's disk.
    - store:/data:ro
  depends_on:
    redis:
      condition: service_healthy

x-store: &store
  KMEANSD_REDIS_URL: redis://:${REDIS_PASSWORD}@redis:6379/0
  KMEANSD_REDIS_DIR: /data

services:
  api:
    <<: *role
    command: [kmeansd, api, --host, 0.0.0.0, --port, "8000"]
    environment:
      <<: *store
      KMEANSD_API_KEYS: ${KMEANSD_API_KEYS:?set it to tenant:key}
    ports:
      - ${KMEANSD_PUBLISH:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]

  worker:
    <<: *role
    command: [kmeansd, worker]
    environment: *store

  redis:
    image: redis:8
    restart: unless-stopped
    command:
      - redis-server
      - --port
      - "6379"
      - --requirepass
      - *redis-password
      - --dir
      - /data
      - --appendonly
      - "yes"
      - --appendfsync
      - always
      - --maxmemory-policy
      - noeviction
      - --save
      - ""
    environment:
      REDISCLI_AUTH: *redis-password
    healthcheck:
      test: [CMD-SHELL, redis-cli -p 6379 ping | grep PONG]
      interval: 2s
      start_period: 10m
    volumes:
      - store:/data

volumes:
  kernels:
  store:
