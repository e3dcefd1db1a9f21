# Counts words and prints the ten most frequent.
#
#   launcher run wordcount.yaml
#   launcher run wordcount.yaml --input 'notes/*.md' --top 50
name: wordcount

params:
  input: books/*.txt
  top: 10

stages:
  words:
    read: ${input}
    run: tr -cs A-Za-z '\n' | tr A-Z a-z | sed '/^$/d'

  count:
    from: {words: hash}   # every copy of a word goes to the same task
    sorted: true
    parallelism: 2
    run: uniq -c
    # write: counts       # would also keep all counts, in counts/part-*

  top:
    from: {count: broadcast}
    parallelism: 1
    run: LC_ALL=C sort -k1,1nr -k2 | head -n "$top"
