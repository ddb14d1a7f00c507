version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  ignore_only:
    # The SDKs fix these names, and the absence of a package.
    PACKAGE_DEFINED: [proto/durabletask]
    FIELD_LOWER_SNAKE_CASE: [proto/durabletask]
    ONEOF_LOWER_SNAKE_CASE: [proto/durabletask]
    ENUM_ZERO_VALUE_SUFFIX: [proto/durabletask]
    RPC_REQUEST_RESPONSE_UNIQUE: [proto/durabletask]
    RPC_REQUEST_STANDARD_NAME: [proto/durabletask]
    RPC_RESPONSE_STANDARD_NAME: [proto/durabletask]
