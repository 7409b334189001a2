kmeansd run examples/usarrests.csv -k 4 --scale standard
kmeansd run examples/ruspini.csv --kind choose_k --gap-references 20 --json | jq .recommended
kmeansd run examples/iris.csv --spec '{"kind": "evaluate", "labels": "Species"}' --url localhost:8000
kmeansd run examples/iris.csv -k 3 --save-as iris --out fit
kmeansd run examples/iris.csv --model fit/iris.model.json --json | jq -c .sizes
