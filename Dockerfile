FROM --platform=$BUILDPLATFORM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG TARGETOS TARGETARCH
RUN GOOS=$TARGETOS GOARCH=$TARGETARCH make release BINARY=/gateway
RUN mkdir /empty

FROM scratch
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /gateway /gateway
# A new volume takes its owner from the first. `gateway dev` keeps its spool in the second.
COPY --from=build --chown=65532:65532 /empty /var/lib/gateway
COPY --from=build --chown=65532:65532 /empty /tmp
# Numeric, so that Kubernetes can check runAsNonRoot.
USER 65532:65532
# Probes and scrapers come from outside the pod. Publishing stays on its loopback.
ENV GATEWAY_OPS_LISTEN=:7081
EXPOSE 7080 7081
HEALTHCHECK --interval=10s --timeout=5s --start-period=5s CMD ["/gateway", "probe"]
ENTRYPOINT ["/gateway"]
CMD ["serve"]
