curl -sf -F file=@examples/ruspini.csv -F 'spec={"kind": "choose_k"}' \
  'localhost:8000/v1/jobs?wait=60' > job.json
jq .result.recommended job.json
files="localhost:8000/v1/jobs/$(jq -r .id job.json)/files"
for plot in gap prediction_strength candidates; do curl -sf -O "$files/$plot.png"; done
jq -c '.result.fit | .sizes, .centers' job.json
curl -sf "$files/rows.csv" -o rows.csv
curl -sf -F file=@examples/usarrests.csv -F 'spec={"kind": "choose_k", "scale": "standard"}' \
  'localhost:8000/v1/jobs?wait=60' | jq .result.recommended
curl -sf -F file=@examples/faithful.csv \
  -F 'spec={"kind": "choose_k", "gap": {"power": 1, "references": 100}}' \
  'localhost:8000/v1/jobs?wait=60' | jq -c .result.gap.k_by_rule
