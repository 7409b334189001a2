gzip -c examples/usarrests.csv | curl -sf --data-binary @- localhost:8000/v1/datasets |
  jq '{read_as, rows, id_column, preview}'
printf 'town;people\nAlba;12.500\nBra;980\n' |
  curl -sf --data-binary @- 'localhost:8000/v1/datasets?decimal=,' | jq -c .preview
