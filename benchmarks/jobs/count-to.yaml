params:
  output: null
stages:
  words:
    read: hdfs:///books
    run: tr ' ' '\n'
  count:
    from: {words: hash}
    sorted: true
    parallelism: 2
    run: [awk, '$0 != word && n {print word "\t" n; n = 0} /./ {word = $0; n++} END {if (n) print word "\t" n}']
    write: ${output}
