version: "2"

run:
  allow-parallel-runners: true

linters:
  # errcheck, govet, ineffassign, staticcheck and unused.
  default: standard
  enable:
    - asasalint
    - bidichk
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - fatcontext
    - forbidigo
    - gocheckcompilerdirectives
    - gocritic
    - makezero
    - nilnesserr
    - nolintlint
    - reassign
    - revive
    - sloglint
    - unconvert
    - usestdlibvars
    - wastedassign

  settings:
    depguard:
      rules:
        # Imports run one way: node > rpc > cluster > actors > proto.
        node:
          files: ["${base-path}/node/**", "!$test"]
          deny:
            - { pkg: github.com/perdure-dev/perdure/bench, desc: the server never imports its test tools }
        rpc:
          files: ["${base-path}/rpc/**"]
          deny:
            - { pkg: github.com/perdure-dev/perdure/node, desc: "imports run node > rpc > cluster > actors > proto" }
            - { pkg: github.com/perdure-dev/perdure/bench, desc: the server never imports its test tools }
        cluster:
          files: ["${base-path}/cluster/**"]
          deny:
            - { pkg: github.com/perdure-dev/perdure/node, desc: "imports run node > rpc > cluster > actors > proto" }
            - { pkg: github.com/perdure-dev/perdure/rpc, desc: "imports run node > rpc > cluster > actors > proto" }
            - { pkg: github.com/perdure-dev/perdure/bench, desc: the server never imports its test tools }
        proto:
          files: ["${base-path}/proto/**"]
          list-mode: lax
          allow: [github.com/perdure-dev/perdure/proto]
          deny:
            - { pkg: github.com/perdure-dev/perdure, desc: proto imports nothing else of the project }
        bench:
          files: ["${base-path}/bench/**", "!${base-path}/bench/sim/**"]
          list-mode: lax
          allow: [github.com/perdure-dev/perdure/bench, github.com/perdure-dev/perdure/proto]
          deny:
            - { pkg: github.com/perdure-dev/perdure, desc: "bench drives real processes from outside, and knows only proto" }
        # The simulator alone may import the pure packages.
        sim:
          files: ["${base-path}/bench/sim/**"]
          list-mode: lax
          allow:
            - github.com/perdure-dev/perdure/actors
            - github.com/perdure-dev/perdure/bench/worker
            - github.com/perdure-dev/perdure/cluster/dispatch/pool
            - github.com/perdure-dev/perdure/proto
          deny:
            - { pkg: github.com/perdure-dev/perdure, desc: the simulator runs only what is pure }
        # A list of what is allowed, so that a new way to reach a disk, a clock or a goroutine is refused too.
        pure:
          files: ["${base-path}/actors/**", "${base-path}/cluster/dispatch/pool/**", "!$test"]
          list-mode: strict
          allow:
            - bytes$
            - cmp$
            - container/heap$
            - container/list$
            - crypto/sha1$
            - crypto/sha256$
            - encoding
            - errors$
            - fmt$
            - hash/crc32$
            - hash/fnv$
            - iter$
            - maps$
            - math$
            - math/big$
            - math/bits$
            - regexp$
            - slices$
            - sort$
            - strconv$
            - strings$
            - time$
            - unicode
            - github.com/perdure-dev/perdure/actors
            - github.com/perdure-dev/perdure/proto
            - github.com/robfig/cron/v3$ # Its parser alone is used.
            - google.golang.org/protobuf
        # Tests of actors may read their scripts from disk and draw seeded random numbers.
        actor-tests:
          files: ["${base-path}/actors/**"]
          list-mode: lax
          allow: [github.com/perdure-dev/perdure/actors, github.com/perdure-dev/perdure/proto]
          deny:
            - { pkg: github.com/perdure-dev/perdure, desc: "imports run node > rpc > cluster > actors > proto" }

    errcheck:
      exclude-functions:
        # Nothing can be done about a failed write to a terminal, or to a client that has gone.
        - fmt.Fprint
        - fmt.Fprintf
        - fmt.Fprintln
        - (net/http.ResponseWriter).Write

    # Applies to the pure packages alone; see the exclusions.
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^(time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTicker|NewTimer|Local|LoadLocation)|timestamppb\.Now)$
          msg: this package is pure; take the time as an argument
        - pattern: ^(fmt\.(Print|Scan).*|print|println)$
          msg: this package is pure; return what is to be said

    gocritic:
      disabled-checks:
        # Matters of taste.
        - ifElseChain
        - singleCaseSwitch
        # Appending to one slice and keeping the result in another is how keys are built from prefixes.
        - appendAssign

    govet:
      enable: [nilness, sortslice, unusedwrite]

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: context-as-argument
          arguments: [{ allowTypesBefore: "*testing.T,*testing.B,testing.TB" }]
        - name: error-return
        - name: file-length-limit
          arguments: [{ max: 500 }]
        - name: identical-branches
        - name: package-comments
        - name: time-equal
        - name: unconditional-recursion
        - name: waitgroup-by-value

  exclusions:
    generated: strict
    rules:
      - linters: [forbidigo]
        path-except: ^(actors|cluster/dispatch/pool)/
      - linters: [forbidigo]
        path: _test\.go$
      # A deferred Close is cleanup. Code that must know that its bytes are safe calls Sync or Close in line.
      - linters: [errcheck]
        source: ^\s*defer .*\.Close\(\)$
      # The wire schema marks fields as deprecated that released SDKs still send.
      - linters: [staticcheck]
        text: "SA1019: .* Marked as deprecated in durabletask/"

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
