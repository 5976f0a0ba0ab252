version: v2
modules:
  - path: api/proto
lint:
  use: [STANDARD]
  except:
    # The public names are short on purpose: LOGIN, Backend, Send.
    - ENUM_VALUE_PREFIX
    - ENUM_ZERO_VALUE_SUFFIX
    - SERVICE_SUFFIX
    # Streams carry batches, which are neither requests nor responses.
    - RPC_REQUEST_STANDARD_NAME
    - RPC_RESPONSE_STANDARD_NAME
    - RPC_REQUEST_RESPONSE_UNIQUE
breaking:
  use: [FILE]
