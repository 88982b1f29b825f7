FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --profile dist --locked --workspace --bins

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build \
    /src/target/dist/muster \
    /src/target/dist/muster-allocator \
    /src/target/dist/muster-autoscaler \
    /src/target/dist/muster-loadtest \
    /usr/local/bin/
CMD ["muster-allocator"]
