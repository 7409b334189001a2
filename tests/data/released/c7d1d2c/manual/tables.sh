curl -sf -F file=@examples/penguins_raw.csv \
  -F 'spec={"kind": "kmeans", "k": 3, "columns": ["Flipper Length (mm)", "Body Mass (g)", "Island"]}' \
  'localhost:8000/v1/jobs?wait=30' | jq -c '.result | .features, .centers[0]'
