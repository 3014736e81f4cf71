//! Protobuf for the generated stubs, with buffers that suit small messages.

use std::marker::PhantomData;

use tonic::codec::BufferSettings;
use tonic_prost::{ProstDecoder, ProstEncoder};

/// tonic's default starts each call with two buffers of 8 KiB, which cost more to allocate than an
/// ack costs to serve.
#[derive(Default)]
pub(crate) struct Codec<Out, In>(PhantomData<(Out, In)>);

const FIRST_BYTES: usize = 512;
/// The parts of a streamed answer are gathered up to this size.
const CHUNK_BYTES: usize = 32 << 10;

impl<Out, In> tonic::codec::Codec for Codec<Out, In>
where
    Out: prost::Message + 'static,
    In: prost::Message + Default + 'static,
{
    type Encode = Out;
    type Decode = In;
    type Encoder = ProstEncoder<Out>;
    type Decoder = ProstDecoder<In>;

    fn encoder(&mut self) -> Self::Encoder {
        ProstEncoder::new(BufferSettings::new(FIRST_BYTES, CHUNK_BYTES))
    }

    fn decoder(&mut self) -> Self::Decoder {
        ProstDecoder::new(BufferSettings::new(FIRST_BYTES, CHUNK_BYTES))
    }
}
