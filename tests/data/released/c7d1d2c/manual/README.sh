curl -F file=@examples/faithful.csv -F 'spec={"kind": "kmeans", "k": 2}' 'localhost:8000/v1/jobs?wait=30'
