//! Reads a request's body, within the size limit and the memory budget.

use std::time::Duration;

use http_body::Body;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use tokio::time::timeout;

use crate::budget::{Buffer, Lease};
use crate::refusal::Refusal;

const READ_TIMEOUT: Duration = Duration::from_secs(30);
const DISCARD_TIMEOUT: Duration = Duration::from_secs(5);

/// Reads all of `body`, which may have `overhead` bytes beside a message of at most `limit`.
///
/// `declared` gives the whole length once the first bytes tell it. The lease grows as bytes come,
/// so that a sender cannot take the budget by promising what it never sends.
pub async fn read(
    body: &mut Incoming,
    (limit, overhead): (usize, usize),
    declared: impl Fn(&[u8]) -> Option<usize>,
    lease: &mut Lease,
) -> Result<Buffer, Refusal> {
    let fits = |size: usize| {
        (size <= limit + overhead)
            .then_some(size)
            .ok_or(Refusal::TooLarge(limit))
    };
    let promised = fits(body.size_hint().lower() as usize)?;
    let mut bytes = Vec::new();
    let reading = async {
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Refusal::invalid("the body was cut short"))?;
            let Some(data) = frame.data_ref() else {
                continue;
            };
            let size = fits(bytes.len() + data.len())?;
            lease.grow(data.len())?;
            if bytes.is_empty() {
                bytes = lease.buffer(fits(declared(data).unwrap_or(promised).max(size))?);
            }
            bytes.extend_from_slice(data);
        }
        Ok::<_, Refusal>(())
    };
    let too_slow =
        |_| Refusal::unavailable(format!("the body took over {READ_TIMEOUT:?} to arrive"));
    timeout(READ_TIMEOUT, reading).await.map_err(too_slow)??;
    Ok(bytes.into())
}

/// Reads and drops what is left of a refused body. Closing on a sender that is still writing would
/// show it a broken connection, not our answer.
pub fn discard(mut body: Incoming) {
    if !body.is_end_stream() {
        let to_the_end = async move { while let Some(Ok(_)) = body.frame().await {} };
        tokio::spawn(timeout(DISCARD_TIMEOUT, to_the_end));
    }
}
