params:
  input: null
  output: null
stages:
  lines:
    read: ${input}
  sort:
    from: {lines: range}
    sorted: true
    write: ${output}
