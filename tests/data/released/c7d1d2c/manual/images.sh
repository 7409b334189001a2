curl -s -F file=@examples/camera.png -F 'spec={"kind": "vq"}' 'localhost:8000/v1/jobs?wait=30' > job.json
jq '.result | {patches, psnr, raw_bytes, encoded_bytes}' job.json
curl -s -o camera.vq "localhost:8000$(jq -r '.files["encoded.vq"]' job.json)"
curl -s --data-binary @camera.vq -o rebuilt.png localhost:8000/v1/decode
curl -s -F file=@examples/coffee.png -F 'spec={"kind": "palette", "save_as": "coffee"}' \
  'localhost:8000/v1/jobs?wait=30&view=summary' | jq -c '.result.colors[] | {hex, share}'
curl -s -F file=@examples/camera.png -F 'spec={"kind": "predict", "model": "coffee"}' \
  'localhost:8000/v1/jobs?wait=30&view=summary' | jq .result.psnr
curl -sf -X PUT localhost:8000/v1/models/inks -d '{"format_version": 1, "kind": "palette",
  "channels": 3, "depth": 8, "colors": [[20, 20, 60], [250, 240, 220]]}'
