//! The protobuf edition of the metadata service, which an application with Triple names.

use h2::client::handshake;
use http::Request;
use prost::Message;
use tokio::net::TcpStream;
use tokio_util::task::AbortOnDropHandle;

use super::metadata::MetadataInfo;
use super::session::Result;
use crate::consumer::Endpoint;
use crate::triple::status::{self, Code};
use crate::triple::{headers, message};

pub(super) const VERSION: &str = "2.0.0";
const PATH: &str = "org.apache.dubbo.metadata.MetadataServiceV2/GetMetadataInfo";
/// Java's own limit.
const LARGEST_ANSWER: usize = 8 << 20;

pub(super) async fn ask(at: &Endpoint, application: &str, revision: &str) -> Result<MetadataInfo> {
    let mut head = Request::post(format!("http://{}/{PATH}", at.address)).body(())?;
    let fields = head.headers_mut();
    *fields = headers::grpc(5);
    fields.insert("te", "trailers".try_into()?);
    fields.insert(headers::GROUP, application.try_into()?);
    fields.insert(headers::VERSION, VERSION.try_into()?);
    if let Some(token) = at.parameters.get("token") {
        fields.insert("token", token.try_into()?);
    }
    // The request's one field is laid out like that of protobuf's wrapper for a string.
    let frame = message::frame(|out| {
        out.extend(revision.to_owned().encode_to_vec());
        Ok(())
    })?;

    let (streams, driver) = handshake(TcpStream::connect(&*at.address).await?).await?;
    let _driver = AbortOnDropHandle::new(tokio::spawn(driver));
    let (response, mut stream) = streams.ready().await?.send_request(head, false)?;
    stream.send_data(frame, true)?;
    let (head, mut body) = response.await?.into_parts();
    let frame = message::receive(&mut body, LARGEST_ANSWER, |_| true).await;
    let frame = frame.map_err(|_| "its answer is broken or too large")?;
    let trailers = body.trailers().await?;
    let trailers = trailers.as_ref().unwrap_or(&head.headers);
    match status::code(trailers).ok_or("its answer has no gRPC status")? {
        Code::OK => Ok(MetadataInfo::decode(message::open(frame, &head.headers, LARGEST_ANSWER)?)?),
        code => Err(status::message(code, trailers).into()),
    }
}
