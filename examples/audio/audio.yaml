# Brings every recording to the same peak level. The output has the input's tree, and a line on each file.
#
#   python3 examples/sample_data.py audio
#   launcher run examples/audio/audio.yaml
params:
  input: data
  output: result
files: normalize.py
stages:
  normalize:
    each: {glob: "${input}/**/*.wav", batch: 5}
    run: python3 normalize.py
    write: ${output}
