# Labels 2,000 reviews through a flaky service that takes two calls at a time. Three of the files are corrupt.
#   python3 examples/sample_data.py inference; python3 examples/inference/service.py 127.0.0.1 8611 &
#   launcher run examples/inference/inference.yaml
params: {input: data, output: result, service: "http://127.0.0.1:8611"}
files: label.py
stages:
  label:
    each: {glob: "${input}/*.json", batch: 50}
    run: python3 label.py
    concurrency: 2
    tolerate: 10
    write: ${output}
