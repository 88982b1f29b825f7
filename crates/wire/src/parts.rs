//! Counts the parts of a request without building any, so that a body of very many is refused
//! before it costs memory.

use muster_model::Problem;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{Kind, MessageDescriptor};

use crate::{allocation::AllocationRequest, json};

/// More than a request has that is at every other limit.
pub const MAX_PARTS: usize = 50_000;

/// A part is a member of an object or of an array.
pub fn of_json(body: &[u8]) -> Result<usize, Problem> {
    let (mut bytes, mut is_in_string, mut parts) = (body.iter(), false, 0);
    while let Some(byte) = bytes.next() {
        match (is_in_string, byte) {
            (_, b'"') => is_in_string = !is_in_string,
            (true, b'\\') => drop(bytes.next()),
            (false, b'{' | b'[' | b',') => parts += 1,
            _ => {}
        }
    }
    check(parts)
}

/// A part is a field, each time that it is given.
pub fn of_protobuf(message: &[u8]) -> Result<usize, Problem> {
    let mut parts = 0;
    for_each_field(message, &mut |_, _, _| {
        parts += 1;
        parts <= MAX_PARTS
    });
    check(parts)
}

/// It gets a field's message, its number and the bytes after its key, and says whether to go on.
type OnField<'a> = dyn FnMut(&MessageDescriptor, u32, &[u8]) -> bool + 'a;

/// Visits a request's fields at every depth. Stops at whatever is malformed, which decoding will name.
pub(crate) fn for_each_field(request: &[u8], visit: &mut OnField) {
    visit_fields(request, &json::descriptor::<AllocationRequest>(), visit);
}

fn visit_fields(mut bytes: &[u8], message: &MessageDescriptor, visit: &mut OnField) -> Option<()> {
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).ok()?;
        let start = bytes;
        skip_field(wire_type, number, &mut bytes, DecodeContext::default()).ok()?;
        let mut content = start.get(..start.len() - bytes.len())?;
        visit(message, number, content).then_some(())?;
        let kind = message.get_field(number).map(|field| field.kind());
        if let (WireType::LengthDelimited, Some(Kind::Message(inner))) = (wire_type, kind) {
            decode_varint(&mut content).ok()?;
            visit_fields(content, &inner, visit)?;
        }
    }
    Some(())
}

fn check(parts: usize) -> Result<usize, Problem> {
    Problem::unless(parts <= MAX_PARTS, "", "the request has more than 50000 fields and values")?;
    Ok(parts)
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;
    use crate::allocation::ListAction;

    #[test]
    fn punctuation_in_a_string_is_no_part() {
        assert_eq!(of_json(br#"{"a": "{[,\",,\\", "b": [1, 2]}"#), Ok(4));
    }

    #[test]
    fn too_many_parts_are_refused_at_any_depth() {
        assert!(of_json(format!("[{}{{}}]", "{},".repeat(340_000)).as_bytes()).is_err());
        let with_values = |count| {
            let list = ListAction { add_values: vec![String::new(); count], ..Default::default() };
            let lists = [("players".to_owned(), list)].into();
            AllocationRequest { lists, ..Default::default() }.encode_to_vec()
        };
        assert_eq!(of_protobuf(&with_values(5)), Ok(8));
        assert!(of_protobuf(&with_values(MAX_PARTS)).is_err());
    }
}
