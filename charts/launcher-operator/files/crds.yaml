# Written by charts/generate. Do not edit.
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: launcherjobs.launcher.dev
spec:
  group: launcher.dev
  names:
    categories:
    - launcher
    kind: LauncherJob
    plural: launcherjobs
    shortNames:
    - ljob
    singular: launcherjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: '.status.state'
      name: State
      type: string
    - jsonPath: '.status.stagesFinished'
      name: Stages
      type: string
    - jsonPath: '.status.tasksFinished'
      name: Tasks
      type: string
    - jsonPath: '.metadata.creationTimestamp'
      name: Age
      type: date
    - jsonPath: '.status.reason'
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A job that runs once, on a cluster of its own.
        properties:
          spec:
            description: A job that runs once, on a cluster of its own. Its name is the job's id.
            properties:
              cancel:
                description: Cancels the job for good. Its record and its logs stay.
                type: boolean
              files:
                description: The job's folder, from which relative paths start. Unless `job.files` chooses, tasks get all of it.
                items:
                  properties:
                    configMap:
                      description: A ConfigMap in the same namespace.
                      nullable: true
                      properties:
                        key:
                          description: Without it, `path` is a folder with a file for each key.
                          nullable: true
                          type: string
                        name:
                          pattern: ^[a-z0-9][-.a-z0-9]*$
                          type: string
                      required:
                      - name
                      type: object
                    content:
                      description: The file's text.
                      nullable: true
                      type: string
                    executable:
                      default: false
                      description: Whether tasks can run the file.
                      type: boolean
                    path:
                      description: Relative to the job's folder.
                      maxLength: 1024
                      minLength: 1
                      type: string
                    sha256:
                      description: The digest that the file at `url` must have.
                      nullable: true
                      pattern: ^[0-9a-fA-F]{64}$
                      type: string
                    url:
                      description: An http or https address that the operator fetches.
                      nullable: true
                      pattern: ^https?://
                      type: string
                  required:
                  - path
                  type: object
                  x-kubernetes-validations:
                  - message: give exactly one of content, configMap and url
                    rule: '[has(self.content), has(self.configMap), has(self.url)].exists_one(it, it)'
                maxItems: 1000
                type: array
              job:
                description: A job file.
                properties:
                  config:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: Options for this job.
                    type: object
                  env:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: Variables for `setup` and for every stage.
                    type: object
                  files:
                    description: Files, folders and globs to place in every task's working directory.
                    x-kubernetes-preserve-unknown-fields: true
                  flink:
                    description: In place of stages, a jar for Apache Flink.
                    properties:
                      args:
                        description: A list of arguments, in which parameters are expanded.
                        x-kubernetes-preserve-unknown-fields: true
                      class:
                        description: The class with `main`, unless the jar names it.
                        type: string
                      jar:
                        description: One of the job's files, or `local:///PATH` in the image.
                        type: string
                    required:
                    - jar
                    type: object
                  name:
                    description: The job's name, with which its id begins.
                    type: string
                  params:
                    additionalProperties:
                      nullable: true
                      x-kubernetes-preserve-unknown-fields: true
                    description: Parameters and their defaults.
                    type: object
                  setup:
                    description: A script or a list of words, run once on each TaskManager.
                    x-kubernetes-preserve-unknown-fields: true
                  stages:
                    additionalProperties:
                      properties:
                        after:
                          description: Stages that must finish first. No data moves.
                          x-kubernetes-preserve-unknown-fields: true
                        backoff:
                          description: The pause before the first retry, such as `2 s`, which then doubles.
                          x-kubernetes-preserve-unknown-fields: true
                        combine:
                          description: What to make of each key's numbers.
                          enum:
                          - sum
                          - min
                          - max
                          - count
                          type: string
                        concurrency:
                          description: The most tasks that run at once.
                          minimum: 1.0
                          nullable: true
                          pattern: \$\{
                          x-kubernetes-int-or-string: true
                        each:
                          description: 'The items that get a task each: a list, a parameter, or a `matrix`, `from` or `glob`.'
                          x-kubernetes-preserve-unknown-fields: true
                        env:
                          additionalProperties:
                            nullable: true
                            x-kubernetes-preserve-unknown-fields: true
                          description: 'Variables: text, or `{secret: NAME, key: KEY}`.'
                          type: object
                        from:
                          additionalProperties:
                            enum:
                            - hash
                            - forward
                            - broadcast
                            - rebalance
                            - range
                            - files
                            type: string
                          description: Parent stages, each with the exchange that brings its records.
                          type: object
                        image:
                          description: The image that this stage's tasks run in, on Kubernetes.
                          type: string
                        no-retry:
                          description: Exit codes that are not worth a retry.
                          x-kubernetes-preserve-unknown-fields: true
                        parallelism:
                          description: The number of tasks, or `auto`.
                          minimum: 1.0
                          nullable: true
                          pattern: \$\{|^auto$
                          x-kubernetes-int-or-string: true
                        read:
                          description: Files, folders, globs or URLs, whose records come on stdin.
                          x-kubernetes-preserve-unknown-fields: true
                        resources:
                          description: What each task needs.
                          properties:
                            cpu:
                              description: Cores, such as `2` or `500m`.
                              x-kubernetes-preserve-unknown-fields: true
                            gpu:
                              description: A number of GPUs.
                              minimum: 0.0
                              nullable: true
                              pattern: \$\{
                              x-kubernetes-int-or-string: true
                            max-memory:
                              description: A task that runs out of memory runs again with more, up to this size.
                              type: string
                            memory:
                              description: A size, such as `8Gi`.
                              type: string
                          type: object
                        retries:
                          description: 'Further attempts of a failed task. Default: 3.'
                          minimum: 0.0
                          nullable: true
                          pattern: \$\{
                          x-kubernetes-int-or-string: true
                        run:
                          description: A script, or a list of words to run directly. Without it, records pass through.
                          x-kubernetes-preserve-unknown-fields: true
                        sorted:
                          description: Whether input arrives in order of key.
                          type: boolean
                        timeout:
                          description: A limit for each attempt, such as `5 min`.
                          type: string
                        tolerate:
                          description: 'How many items the job can go on without: a number, or a share such as `1%`.'
                          x-kubernetes-preserve-unknown-fields: true
                        write:
                          description: A folder or URL for the tasks' output.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    description: Stages by name.
                    maxProperties: 500
                    minProperties: 1
                    type: object
                type: object
                x-kubernetes-validations:
                - message: give exactly one of stages and flink
                  rule: has(self.stages) != has(self.flink)
              jobManagerPodTemplate:
                description: Replaces `podTemplate` for the JobManager.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              params:
                additionalProperties:
                  type: string
                description: Values for the job's parameters.
                type: object
              podTemplate:
                description: A pod from which TaskManagers start. The JobManager takes its metadata, placement and shared volumes.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              suspend:
                default: false
                description: Keeps the job from running. One that is running stops, and starts afresh when this is unset.
                type: boolean
              ttlSecondsAfterFinished:
                description: Deletes this resource, with the job's record, so long after the job has ended. One that Argo CD or Flux holds loses only the record.
                format: int32
                minimum: 0.0
                nullable: true
                type: integer
            required:
            - job
            type: object
          status:
            nullable: true
            properties:
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              endedAt:
                format: date-time
                nullable: true
                type: string
              failures:
                description: The last failed attempts.
                items:
                  properties:
                    attempt:
                      minimum: 0.0
                      type: integer
                    cause:
                      type: string
                    exitCode:
                      format: int32
                      nullable: true
                      type: integer
                    input:
                      nullable: true
                      type: string
                    inputs:
                      description: The items or files of a task that has several.
                      nullable: true
                      properties:
                        count:
                          minimum: 0.0
                          type: integer
                        names:
                          description: The first ones, up to 4 KiB in all.
                          items:
                            type: string
                          type: array
                      required:
                      - count
                      - names
                      type: object
                    stage:
                      type: string
                    stderr:
                      type: string
                    stdout:
                      description: The end of what the attempt printed, if that was its output and not part of its log.
                      type: string
                    task:
                      minimum: 0.0
                      type: integer
                  required:
                  - attempt
                  - cause
                  - stage
                  - stderr
                  - task
                  type: object
                type: array
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              output:
                description: The start of what the job printed.
                nullable: true
                type: string
              reason:
                description: Why the job waits, or why it did not finish.
                nullable: true
                type: string
              run:
                description: Set once the job has been submitted.
                nullable: true
                type: string
              specDigest:
                description: Of the spec that was submitted.
                nullable: true
                type: string
              stages:
                items:
                  properties:
                    attempt:
                      minimum: 0.0
                      type: integer
                    id:
                      minimum: 0.0
                      type: integer
                    kind:
                      enum:
                      - ShuffleMap
                      - Result
                      type: string
                    name:
                      type: string
                    parents:
                      items:
                        minimum: 0.0
                        type: integer
                      type: array
                    state:
                      enum:
                      - WAITING
                      - RUNNING
                      - RESUBMITTING
                      - FINISHED
                      - FAILED
                      - CANCELED
                      type: string
                    tasks:
                      properties:
                        failed:
                          description: Failed attempts, including those that a retry made good.
                          minimum: 0.0
                          type: integer
                        finished:
                          minimum: 0.0
                          type: integer
                        running:
                          minimum: 0.0
                          type: integer
                        skipped:
                          description: The items that `tolerate` has left out. Their tasks count as finished.
                          minimum: 0.0
                          type: integer
                        total:
                          minimum: 0.0
                          type: integer
                      required:
                      - failed
                      - finished
                      - running
                      - total
                      type: object
                  required:
                  - attempt
                  - id
                  - kind
                  - name
                  - parents
                  - state
                  - tasks
                  type: object
                type: array
              stagesFinished:
                nullable: true
                type: string
              state:
                enum:
                - PENDING
                - REFUSED
                - SUSPENDED
                - CREATED
                - RUNNING
                - FINISHED
                - FAILED
                - CANCELED
                type: string
              submittedAt:
                format: date-time
                nullable: true
                type: string
              tasksFinished:
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: LauncherJob
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 45 && !self.metadata.name.contains('.')
          message: the name must have at most 45 characters, and no dots
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: scheduledlauncherjobs.launcher.dev
spec:
  group: launcher.dev
  names:
    categories:
    - launcher
    kind: ScheduledLauncherJob
    plural: scheduledlauncherjobs
    shortNames:
    - sljob
    singular: scheduledlauncherjob
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: '.spec.schedule'
      name: Schedule
      type: string
    - jsonPath: '.spec.timeZone'
      name: Zone
      type: string
    - jsonPath: '.spec.suspend'
      name: Suspend
      type: boolean
    - jsonPath: '.status.lastScheduleTime'
      name: Last
      type: date
    - jsonPath: '.status.nextScheduleTime'
      name: Next
      type: string
    - jsonPath: '.metadata.creationTimestamp'
      name: Age
      type: date
    - jsonPath: '.status.reason'
      name: Reason
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Creates a LauncherJob at each of a schedule's times.
        properties:
          spec:
            description: Creates a LauncherJob at each of a schedule's times.
            properties:
              concurrencyPolicy:
                default: Allow
                description: 'What a run does if an earlier one has not ended: it runs too, is skipped, or deletes that one.'
                enum:
                - Allow
                - Forbid
                - Replace
                type: string
              failedJobsHistoryLimit:
                default: 1
                description: How many failed or cancelled jobs are kept.
                format: int32
                minimum: 0.0
                type: integer
              jobTemplate:
                description: The LauncherJob of each run.
                properties:
                  metadata:
                    nullable: true
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        nullable: true
                        type: object
                    type: object
                  spec:
                    description: A job that runs once, on a cluster of its own. Its name is the job's id.
                    properties:
                      cancel:
                        description: Cancels the job for good. Its record and its logs stay.
                        type: boolean
                      files:
                        description: The job's folder, from which relative paths start. Unless `job.files` chooses, tasks get all of it.
                        items:
                          properties:
                            configMap:
                              description: A ConfigMap in the same namespace.
                              nullable: true
                              properties:
                                key:
                                  description: Without it, `path` is a folder with a file for each key.
                                  nullable: true
                                  type: string
                                name:
                                  pattern: ^[a-z0-9][-.a-z0-9]*$
                                  type: string
                              required:
                              - name
                              type: object
                            content:
                              description: The file's text.
                              nullable: true
                              type: string
                            executable:
                              default: false
                              description: Whether tasks can run the file.
                              type: boolean
                            path:
                              description: Relative to the job's folder.
                              maxLength: 1024
                              minLength: 1
                              type: string
                            sha256:
                              description: The digest that the file at `url` must have.
                              nullable: true
                              pattern: ^[0-9a-fA-F]{64}$
                              type: string
                            url:
                              description: An http or https address that the operator fetches.
                              nullable: true
                              pattern: ^https?://
                              type: string
                          required:
                          - path
                          type: object
                          x-kubernetes-validations:
                          - message: give exactly one of content, configMap and url
                            rule: '[has(self.content), has(self.configMap), has(self.url)].exists_one(it, it)'
                        maxItems: 1000
                        type: array
                      job:
                        description: A job file.
                        properties:
                          config:
                            additionalProperties:
                              nullable: true
                              x-kubernetes-preserve-unknown-fields: true
                            description: Options for this job.
                            type: object
                          env:
                            additionalProperties:
                              nullable: true
                              x-kubernetes-preserve-unknown-fields: true
                            description: Variables for `setup` and for every stage.
                            type: object
                          files:
                            description: Files, folders and globs to place in every task's working directory.
                            x-kubernetes-preserve-unknown-fields: true
                          flink:
                            description: In place of stages, a jar for Apache Flink.
                            properties:
                              args:
                                description: A list of arguments, in which parameters are expanded.
                                x-kubernetes-preserve-unknown-fields: true
                              class:
                                description: The class with `main`, unless the jar names it.
                                type: string
                              jar:
                                description: One of the job's files, or `local:///PATH` in the image.
                                type: string
                            required:
                            - jar
                            type: object
                          name:
                            description: The job's name, with which its id begins.
                            type: string
                          params:
                            additionalProperties:
                              nullable: true
                              x-kubernetes-preserve-unknown-fields: true
                            description: Parameters and their defaults.
                            type: object
                          setup:
                            description: A script or a list of words, run once on each TaskManager.
                            x-kubernetes-preserve-unknown-fields: true
                          stages:
                            additionalProperties:
                              properties:
                                after:
                                  description: Stages that must finish first. No data moves.
                                  x-kubernetes-preserve-unknown-fields: true
                                backoff:
                                  description: The pause before the first retry, such as `2 s`, which then doubles.
                                  x-kubernetes-preserve-unknown-fields: true
                                combine:
                                  description: What to make of each key's numbers.
                                  enum:
                                  - sum
                                  - min
                                  - max
                                  - count
                                  type: string
                                concurrency:
                                  description: The most tasks that run at once.
                                  minimum: 1.0
                                  nullable: true
                                  pattern: \$\{
                                  x-kubernetes-int-or-string: true
                                each:
                                  description: 'The items that get a task each: a list, a parameter, or a `matrix`, `from` or `glob`.'
                                  x-kubernetes-preserve-unknown-fields: true
                                env:
                                  additionalProperties:
                                    nullable: true
                                    x-kubernetes-preserve-unknown-fields: true
                                  description: 'Variables: text, or `{secret: NAME, key: KEY}`.'
                                  type: object
                                from:
                                  additionalProperties:
                                    enum:
                                    - hash
                                    - forward
                                    - broadcast
                                    - rebalance
                                    - range
                                    - files
                                    type: string
                                  description: Parent stages, each with the exchange that brings its records.
                                  type: object
                                image:
                                  description: The image that this stage's tasks run in, on Kubernetes.
                                  type: string
                                no-retry:
                                  description: Exit codes that are not worth a retry.
                                  x-kubernetes-preserve-unknown-fields: true
                                parallelism:
                                  description: The number of tasks, or `auto`.
                                  minimum: 1.0
                                  nullable: true
                                  pattern: \$\{|^auto$
                                  x-kubernetes-int-or-string: true
                                read:
                                  description: Files, folders, globs or URLs, whose records come on stdin.
                                  x-kubernetes-preserve-unknown-fields: true
                                resources:
                                  description: What each task needs.
                                  properties:
                                    cpu:
                                      description: Cores, such as `2` or `500m`.
                                      x-kubernetes-preserve-unknown-fields: true
                                    gpu:
                                      description: A number of GPUs.
                                      minimum: 0.0
                                      nullable: true
                                      pattern: \$\{
                                      x-kubernetes-int-or-string: true
                                    max-memory:
                                      description: A task that runs out of memory runs again with more, up to this size.
                                      type: string
                                    memory:
                                      description: A size, such as `8Gi`.
                                      type: string
                                  type: object
                                retries:
                                  description: 'Further attempts of a failed task. Default: 3.'
                                  minimum: 0.0
                                  nullable: true
                                  pattern: \$\{
                                  x-kubernetes-int-or-string: true
                                run:
                                  description: A script, or a list of words to run directly. Without it, records pass through.
                                  x-kubernetes-preserve-unknown-fields: true
                                sorted:
                                  description: Whether input arrives in order of key.
                                  type: boolean
                                timeout:
                                  description: A limit for each attempt, such as `5 min`.
                                  type: string
                                tolerate:
                                  description: 'How many items the job can go on without: a number, or a share such as `1%`.'
                                  x-kubernetes-preserve-unknown-fields: true
                                write:
                                  description: A folder or URL for the tasks' output.
                                  x-kubernetes-preserve-unknown-fields: true
                              type: object
                            description: Stages by name.
                            maxProperties: 500
                            minProperties: 1
                            type: object
                        type: object
                        x-kubernetes-validations:
                        - message: give exactly one of stages and flink
                          rule: has(self.stages) != has(self.flink)
                      jobManagerPodTemplate:
                        description: Replaces `podTemplate` for the JobManager.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      params:
                        additionalProperties:
                          type: string
                        description: Values for the job's parameters.
                        type: object
                      podTemplate:
                        description: A pod from which TaskManagers start. The JobManager takes its metadata, placement and shared volumes.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      suspend:
                        default: false
                        description: Keeps the job from running. One that is running stops, and starts afresh when this is unset.
                        type: boolean
                      ttlSecondsAfterFinished:
                        description: Deletes this resource, with the job's record, so long after the job has ended. One that Argo CD or Flux holds loses only the record.
                        format: int32
                        minimum: 0.0
                        nullable: true
                        type: integer
                    required:
                    - job
                    type: object
                required:
                - spec
                type: object
              schedule:
                description: Minute, hour, day of the month, month and day of the week, or a name such as `@daily`.
                maxLength: 256
                minLength: 1
                type: string
              startingDeadlineSeconds:
                description: 'Skips a run that could not start within this time. Unset: the last missed run is made up.'
                format: int32
                minimum: 1.0
                nullable: true
                type: integer
              successfulJobsHistoryLimit:
                default: 3
                description: How many finished jobs are kept.
                format: int32
                minimum: 0.0
                type: integer
              suspend:
                default: false
                description: Skips runs. Jobs that exist go on.
                type: boolean
              timeOffset:
                description: What is added to the time of `timeParams`. With `-1d`, a run gets the day before.
                nullable: true
                type: string
              timeParams:
                additionalProperties:
                  type: string
                description: Parameters that get the run's scheduled time, each in a strftime format such as `%Y-%m-%d`.
                type: object
              timeZone:
                default: UTC
                description: Such as `Europe/Berlin`.
                type: string
            required:
            - jobTemplate
            - schedule
            type: object
          status:
            nullable: true
            properties:
              active:
                description: The jobs that have not ended.
                items:
                  type: string
                type: array
              conditions:
                items:
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
              lastScheduleTime:
                format: date-time
                nullable: true
                type: string
              lastSuccessfulTime:
                format: date-time
                nullable: true
                type: string
              nextScheduleTime:
                format: date-time
                nullable: true
                type: string
              observedGeneration:
                format: int64
                nullable: true
                type: integer
              reason:
                description: Why no job is created.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ScheduledLauncherJob
        type: object
        x-kubernetes-validations:
        - rule: size(self.metadata.name) <= 36 && !self.metadata.name.contains('.')
          message: the name must have at most 36 characters, and no dots
    served: true
    storage: true
    subresources:
      status: {}
