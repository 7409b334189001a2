curl -sf -X PUT --data-binary @examples/iris.csv localhost:8000/v1/datasets/iris > /dev/null
curl -sf -d '{"kind": "evaluate", "dataset": "iris", "labels": "Species"}' \
  'localhost:8000/v1/jobs?wait=30' | jq -c '.result | .classes, .silhouette.by_cluster'
curl -sf -d '{"kind": "kmeans", "dataset": "iris", "k": 3}' 'localhost:8000/v1/jobs?wait=30' |
  jq '{kind: "evaluate", dataset: "iris", labels: .result.labels, truth: "Species"}' |
  curl -sf -d @- 'localhost:8000/v1/jobs?wait=30' | jq .result.adjusted_rand
curl -sf -F file=@examples/usarrests.csv -F 'spec={"kind": "mds", "scale": "standard"}' \
  'localhost:8000/v1/jobs?wait=30' > map.json
jq -c .result.goodness_of_fit map.json
curl -sf -o mds.png "localhost:8000/v1/jobs/$(jq -r .id map.json)/files/mds.png"
curl -sf -d '{"kind": "mds", "input": "distances", "data": [[0, 3, 4], [3, 0, 5], [4, 5, 0]]}' \
  'localhost:8000/v1/jobs?wait=30' | jq -c .result.coordinates
