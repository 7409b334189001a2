curl -sf -F file=@examples/faithful.csv -F 'spec={"kind": "kmeans", "k": 2, "save_as": "geyser"}' \
  'localhost:8000/v1/jobs?wait=30' | jq -c .result.model
curl -sf -d '{"data": [{"eruptions": 4.5, "waiting": 80}, {"eruptions": 2, "waiting": 55}]}' \
  localhost:8000/v1/models/geyser/predict | jq -c '.labels, .distances'
curl -sf -F file=@examples/faithful.csv -F 'spec={"kind": "predict", "model": "geyser"}' \
  'localhost:8000/v1/jobs?wait=30' | jq -c .result.sizes
curl -sf localhost:8000/v1/models/geyser > geyser.json
curl -sf -X PUT --data-binary @geyser.json localhost:8000/v1/models/geyser-copy | jq -c '.name, .version'
