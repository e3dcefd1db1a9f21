# The lowest, mean and highest temperature per station and month. The two scripts are Hadoop Streaming's:
#
#   mapred streaming -files mapper.py,reducer.py -mapper mapper.py -reducer reducer.py \
#     -numReduceTasks 3 -input data -output result
#
#   python3 examples/sample_data.py streaming
#   launcher run examples/streaming/streaming.yaml
params:
  input: data
  output: result
files: [mapper.py, reducer.py]
stages:
  map:
    read: ${input}
    run: ./mapper.py
  reduce:
    from: {map: hash}
    sorted: true
    parallelism: 3
    run: ./reducer.py
    write: ${output}
