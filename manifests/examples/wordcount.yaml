apiVersion: launcher.dev/v1alpha1
kind: LauncherJob
metadata:
  name: wordcount
spec:
  ttlSecondsAfterFinished: 86400
  files:
    - path: books/tide.txt
      content: |
        The tide comes in and the tide goes out,
        and the boats wait for the morning.
  job:
    stages:
      words:
        read: books/*.txt
        run: tr -cs A-Za-z '\n' | tr A-Z a-z
      count:
        from: {words: hash}
        sorted: true
        parallelism: 2
        run: uniq -c
      top:
        from: {count: rebalance}
        run: awk '$1 > 1 {print $2, $1}' | sort
