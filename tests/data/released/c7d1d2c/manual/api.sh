curl -X PUT --data-binary @examples/usarrests.csv localhost:8000/v1/datasets/arrests
curl -d '{"kind": "kmeans", "dataset": "arrests", "k": 4, "scale": "standard"}' \
  'localhost:8000/v1/jobs?wait=30&view=summary'
