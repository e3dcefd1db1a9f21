params:
  items: null
stages:
  list: {run: 'seq "$items"'}
  echo:
    each: {from: list}
    run: [sh, -c, 'echo "$LAUNCHER_ITEM"']
