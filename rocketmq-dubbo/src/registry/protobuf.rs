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

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use http::{HeaderMap, Response};
    use tokio::net::TcpListener;

    use super::*;
    use crate::Status;

    /// A `MetadataInfoV2`, as Dubbo 3.3.7 writes it.
    const FROM_JAVA: &[u8] = b"\x0a\x04shop\x12\x02r1\x1a\x3c\x0a\x03key\x12\x35\x0a\x08a.Orders\
        \x12\x06retail\x1a\x031.0\x22\x03tri\x28\x83\x87\x03\x32\x06orders\x3a\x0b\x0a\x06weight\
        \x12\x017";

    /// Asks an instance of `shop` that knows the revision `r1` alone.
    async fn ask_for(revision: &str) -> Result<MetadataInfo> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let endpoint = listener.local_addr().unwrap().into();
        let _instance = AbortOnDropHandle::new(tokio::spawn(async move {
            let (socket, _) = listener.accept().await.unwrap();
            let mut connection = h2::server::handshake(socket).await.unwrap();
            while let Some(Ok((request, respond))) = connection.accept().await {
                tokio::spawn(answer(request, respond));
            }
        }));
        ask(&endpoint, "shop", revision).await
    }

    async fn answer(
        request: Request<h2::RecvStream>,
        mut respond: h2::server::SendResponse<Bytes>,
    ) {
        let (head, mut body) = request.into_parts();
        assert!(head.uri.path().ends_with(".MetadataServiceV2/GetMetadataInfo"));
        assert_eq!(head.headers["tri-service-group"], "shop");
        assert_eq!(head.headers["tri-service-version"], "2.0.0");
        let asked = message::receive(&mut body, 100, |_| true).await.ok().unwrap();
        let mut response = Response::new(());
        if !asked.ends_with(b"\x0a\x02r1") {
            let code = Code::of(Status::SERVICE_ERROR);
            status::write(code, "no such revision", response.headers_mut());
            return drop(respond.send_response(response, true));
        }
        let mut stream = respond.send_response(response, false).unwrap();
        let prefix = [0, 0, 0, 0, FROM_JAVA.len() as u8];
        stream.send_data([&prefix, FROM_JAVA].concat().into(), false).unwrap();
        let mut trailers = HeaderMap::new();
        status::write_ok(&mut trailers);
        stream.send_trailers(trailers).unwrap();
    }

    #[tokio::test]
    async fn java_s_answer_is_read_field_by_field_and_its_refusal_gives_its_reason() {
        let MetadataInfo { app, revision, services } = ask_for("r1").await.unwrap();
        let service = services["key"].clone();

        assert_eq!([app, revision].map(Option::unwrap), ["shop", "r1"]);
        assert_eq!((&*service.name, &*service.protocol, service.port), ("a.Orders", "tri", 50051));
        assert_eq!(
            [service.group, service.version, service.path].map(Option::unwrap),
            ["retail", "1.0", "orders"]
        );
        assert_eq!(service.params["weight"], "7");
        assert_eq!(ask_for("r2").await.unwrap_err().to_string(), "no such revision");
    }
}
