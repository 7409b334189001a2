curl -F file=@examples/iris.csv -F 'spec={"kind": "kmeans", "k": 3, "effort": "best"}' \
  'localhost:8000/v1/jobs?wait=30&view=summary'
