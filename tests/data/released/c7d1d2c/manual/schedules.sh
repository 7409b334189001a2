curl -X PUT --data-binary @examples/faithful.csv localhost:8000/v1/datasets/eruptions
curl -X PUT localhost:8000/v1/schedules/nightly -d '{
  "cron": "30 2 * * *", "timezone": "Europe/Berlin",
  "job": {"kind": "kmeans", "dataset": "eruptions", "k": 2,
          "continue_from": "geyser", "save_as": "geyser"}}'
curl -X POST 'localhost:8000/v1/schedules/nightly/run?wait=30&view=summary'
curl 'localhost:8000/v1/jobs?schedule=nightly'
job=$(curl -s localhost:8000/v1/jobs -d '{"kind": "choose_k", "dataset": "eruptions"}' | jq -r .id)
curl -N localhost:8000/v1/jobs/$job/events
