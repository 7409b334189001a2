awk 'NR % 20 != 2' examples/penguins_raw.csv |
  curl -sf -X PUT --data-binary @- localhost:8000/v1/datasets/customers | jq -c '.version, .rows'
cat > nightly.json <<'END'
{
  "kind": "kmeans",
  "dataset": "customers",
  "k": 3,
  "columns": ["Culmen Length (mm)", "Culmen Depth (mm)", "Flipper Length (mm)", "Body Mass (g)", "Island"],
  "id_column": "Individual ID",
  "continue_from": "segments",
  "save_as": "segments",
  "publish_if": {"min_silhouette": 0.3, "max_moved_share": 0.05}
}
END
curl -sf -d @nightly.json 'localhost:8000/v1/jobs?wait=60' > night.json
jq -c '.result | .model.version, .sizes' night.json
jq -r '.result.profiles[] | [.columns[:3][] | "\(.name) \(.mean * 100 | round / 100)"] | join(", ")' night.json
curl -sf "localhost:8000$(jq -r '.files["rows.csv"]' night.json)" -o segments.csv
cat > customer.json <<'END'
{"data": [{"Island": "Biscoe", "Culmen Length (mm)": 47.5, "Culmen Depth (mm)": 15,
           "Flipper Length (mm)": 218, "Body Mass (g)": null}]}
END
curl -sf -d @customer.json localhost:8000/v1/models/segments/predict | jq -c '[.model.version, .labels]'
awk 'NR % 20 != 12' examples/penguins_raw.csv |
  curl -sf -X PUT --data-binary @- localhost:8000/v1/datasets/customers > /dev/null
curl -sf -d @nightly.json 'localhost:8000/v1/jobs?wait=60' > night.json
jq -c '.result | .model.version, .changes.sizes_before, .sizes, .changes.moved_share' night.json
grep -E '^studyName|Torgersen' examples/penguins_raw.csv |
  curl -sf -X PUT --data-binary @- localhost:8000/v1/datasets/customers > /dev/null
curl -sf -d @nightly.json 'localhost:8000/v1/jobs?wait=60' > night.json
jq -r '.result.model, (.warnings[] | select(.code == "not_published") | .detail)' night.json
curl -sf -d @customer.json localhost:8000/v1/models/segments/predict | jq -c '[.model.version, .labels]'
curl -sf localhost:8000/v1/models/segments@1 |
  curl -sf -X PUT --data-binary @- localhost:8000/v1/models/segments | jq .version
jq '{job: ., cron: "30 2 * * *", timezone: "Europe/London"}' nightly.json |
  curl -sf -X PUT -d @- localhost:8000/v1/schedules/segments | jq .next_run_at
