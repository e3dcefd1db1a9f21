params:
  input: null
  output: null
config:
  taskmanager.count: 1
  taskmanager.numberOfTaskSlots: 2
stages:
  lines:
    read: ${input}
  sort:
    from: {lines: range}
    sorted: true
    parallelism: 64
    write: ${output}
