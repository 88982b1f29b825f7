FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --release --locked --workspace --bins

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build \
    /src/target/release/muster \
    /src/target/release/muster-allocator \
    /src/target/release/muster-autoscaler \
    /src/target/release/muster-loadtest \
    /usr/local/bin/
CMD ["muster-allocator"]
