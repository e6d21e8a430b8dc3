# From the repository's root: docker build --file packaging/Dockerfile --tag gmp-probe .
FROM rust:1.100-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo rustc --release --locked --package gmp-probe --bin gmp-probe -- -Ctarget-feature=+crt-static

FROM scratch
COPY --from=build /src/target/release/gmp-probe /usr/bin/gmp-probe
ENTRYPOINT ["/usr/bin/gmp-probe"]
