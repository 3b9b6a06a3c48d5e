//! Gunzips a body into memory that was leased first.

use std::io::{self, Read};

use flate2::bufread::MultiGzDecoder;
use http::StatusCode;

use crate::budget::{Buffer, Lease};
use crate::pipeline::weigh;
use crate::refusal::Refusal;

/// Whether the header that names a body's encoding says gzip.
pub fn is_gzip(encoding: Option<&http::HeaderValue>) -> Result<bool, Refusal> {
    let name = encoding.map_or(&[][..], |value| value.as_bytes().trim_ascii());
    let is = |known: &[&str]| {
        known
            .iter()
            .any(|known| name.eq_ignore_ascii_case(known.as_bytes()))
    };
    match is(&["gzip", "x-gzip"]) {
        false if !is(&["", "identity"]) => Err(Refusal::Unsupported(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the only compression that is supported is gzip",
        )),
        gzip => Ok(gzip),
    }
}

/// Trusts the size in gzip's trailer only as far as `limit`. Where that is not the true size, the
/// body is measured without being kept, so a bomb takes no memory.
pub fn inflate(request: &mut Buffer, limit: usize, lease: &mut Lease) -> Result<(), Refusal> {
    let plain = inflated(request, limit, lease)?;
    lease.swap(request, plain);
    Ok(())
}

fn inflated(gzip: &[u8], limit: usize, lease: &mut Lease) -> Result<Vec<u8>, Refusal> {
    let Some(trailer) = gzip.last_chunk() else {
        return if gzip.is_empty() {
            Ok(Vec::new())
        } else {
            Err(not_gzip())
        };
    };
    let claimed = u32::from_le_bytes(*trailer) as usize;
    if claimed <= limit {
        lease.grow(claimed)?;
        if let Some(plain) = weigh(claimed, || inflate_up_to(gzip, claimed, lease))? {
            return Ok(plain);
        }
        lease.settle(gzip.len());
    }
    weigh(limit, || {
        let mut decoder = MultiGzDecoder::new(gzip).take(limit as u64 + 1);
        let size = io::copy(&mut decoder, &mut io::sink()).map_err(|_| not_gzip())? as usize;
        if size > limit {
            return Err(Refusal::TooLarge(limit));
        }
        lease.grow(size)?;
        inflate_up_to(gzip, size, lease)?.ok_or_else(not_gzip)
    })
}

/// `None` if there is more than `size`.
fn inflate_up_to(gzip: &[u8], size: usize, lease: &Lease) -> Result<Option<Vec<u8>>, Refusal> {
    let mut plain = lease.buffer(size);
    plain.resize(size, 0);
    let mut decoder = MultiGzDecoder::new(gzip);
    let more = decoder
        .read_exact(&mut plain)
        .and_then(|()| decoder.read(&mut [0]));
    Ok((more.map_err(|_| not_gzip())? == 0).then_some(plain))
}

fn not_gzip() -> Refusal {
    Refusal::invalid("the body is not valid gzip")
}
