curl -F file=@examples/usarrests.csv \
  -F 'spec={"kind": "kmeans", "k": 4, "restarts": 25, "scale": "standard"}' \
  'localhost:8000/v1/jobs?wait=30' | jq -c '.result | .sizes, .within_ss'
