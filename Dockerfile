FROM python:3.11-slim

COPY . /source
RUN pip install --no-cache-dir --constraint /source/constraints.txt /source \
    && useradd --create-home kmeansd \
    && install -d -o kmeansd /var/cache/kmeansd

USER kmeansd
# Kernels are compiled on first startup, because they target the host CPU.
ENV KMEANSD_CACHE_DIR=/var/cache/kmeansd
EXPOSE 8000
CMD ["kmeansd", "api", "--host", "0.0.0.0"]
