//! The HTTP server. It never waits for a client, and the capture never waits for it.

use crate::output::metrics::CONTENT_TYPE;
use bytes::Bytes;
use http_body_util::Full;
use hyper::{
    Method, Request, Response, StatusCode, body::Incoming, header, http, server::conn::http1,
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use std::{collections::VecDeque, time::Duration};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
    task::JoinHandle,
};

/// One more closes the oldest, so that clients that hang on can neither fill our memory nor keep
/// Prometheus out.
const MAX_CONNECTIONS: usize = 64;
const MAX_REQUEST_BYTES: usize = 16 << 10;
const PLAIN_TEXT: &str = "text/plain; charset=utf-8";

/// Asks for the page.
pub type Scrape = oneshot::Sender<Bytes>;

/// Serves for as long as the runtime runs.
pub fn spawn(listener: TcpListener) -> mpsc::Receiver<Scrape> {
    let (scrapes, receiver) = mpsc::channel(MAX_CONNECTIONS);
    tokio::spawn(accept(listener, scrapes));
    receiver
}

async fn accept(listener: TcpListener, scrapes: mpsc::Sender<Scrape>) {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            Err(error) => {
                log::warn!("cannot accept a connection: {error}");
                // Out of descriptors, most likely, which another try at once would not cure.
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        connections.retain(|connection| !connection.is_finished());
        let excess = (connections.len() + 1).saturating_sub(MAX_CONNECTIONS);
        connections.drain(..excess).for_each(|oldest| oldest.abort());
        let scrapes = scrapes.clone();
        let service = service_fn(move |request| respond(request, scrapes.clone()));
        let connection = http1::Builder::new()
            .max_buf_size(MAX_REQUEST_BYTES)
            .half_close(true)
            .serve_connection(TokioIo::new(stream), service);
        connections.push_back(tokio::spawn(connection));
    }
}

async fn respond(
    request: Request<Incoming>,
    scrapes: mpsc::Sender<Scrape>,
) -> http::Result<Response<Full<Bytes>>> {
    let plain =
        |status| Response::builder().status(status).header(header::CONTENT_TYPE, PLAIN_TEXT);
    if !matches!(*request.method(), Method::GET | Method::HEAD) {
        let refusal = plain(StatusCode::METHOD_NOT_ALLOWED).header(header::ALLOW, "GET, HEAD");
        return refusal.body("Use GET.\n".into());
    }
    let signpost = "gmp-probe's metrics are at /metrics.\n";
    match request.uri().path().trim_end_matches('/') {
        "/metrics" => match page(scrapes).await {
            Some(page) => {
                Response::builder().header(header::CONTENT_TYPE, CONTENT_TYPE).body(page.into())
            }
            None => plain(StatusCode::SERVICE_UNAVAILABLE).body("gmp-probe is stopping.\n".into()),
        },
        "" => plain(StatusCode::OK).body(signpost.into()),
        _ => plain(StatusCode::NOT_FOUND).body(signpost.into()),
    }
}

async fn page(scrapes: mpsc::Sender<Scrape>) -> Option<Bytes> {
    let (scrape, page) = oneshot::channel();
    scrapes.send(scrape).await.ok()?;
    page.await.ok()
}
