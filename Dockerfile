# docker build -t holdfast:dev .
# docker build -t holdfast-operator:dev --target holdfast-operator .
#
# `make images` builds the same without Docker.

FROM --platform=$BUILDPLATFORM golang:1.26 AS build
ARG TARGETARCH
ARG VERSION=dev
WORKDIR /src
COPY . .
ENV CGO_ENABLED=0 GOARCH=$TARGETARCH
ENV LDFLAGS="-s -w -X github.com/holdfast-im/holdfast/internal/version.version=$VERSION"

FROM build AS build-holdfast
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags "$LDFLAGS" -o /out/ ./cmd/holdfast

FROM build AS build-operator
RUN --mount=type=cache,target=/go/pkg/mod --mount=type=cache,target=/root/.cache/go-build \
    go build -trimpath -ldflags "$LDFLAGS" -o /out/ ./cmd/holdfast-operator

# The certificates are for JWKS, hooks and Redis over TLS.
FROM scratch AS base
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
USER 65532:65532

FROM base AS holdfast-operator
COPY --from=build-operator /out/holdfast-operator /
ENTRYPOINT ["/holdfast-operator"]

# The last stage is the default.
FROM base AS holdfast
COPY --from=build-holdfast /out/holdfast /
ENTRYPOINT ["/holdfast"]
