use proptest::prelude::*;

use super::parser::*;

/// Each whole reply with its body, and whether the stream was well formed.
type Parsed = (Vec<(Reply, Vec<u8>)>, Result<(), Malformed>);

fn parse<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Parsed {
    let (mut parser, mut replies, mut body) = (ReplyParser::default(), vec![], vec![]);
    for mut piece in pieces {
        while !piece.is_empty() {
            let fed = parser.feed(&mut piece, |_, offset, bytes| {
                assert_eq!(offset, body.len() as u64);
                body.extend(bytes);
            });
            if fed.is_err() {
                return (replies, fed);
            }
            replies.extend(parser.take().map(|reply| (reply, std::mem::take(&mut body))));
        }
    }
    parser.close();
    replies.extend(parser.take().map(|reply| (reply, body)));
    (replies, Ok(()))
}

const WELL_FORMED: [(&str, u16, bool, &str); 9] = [
    (
        "HTTP/1.1 200 OK\r\nConnection: a,\r\n\tclose\r\nContent-Length:\r\n 1\r\n\r\nx",
        200,
        false,
        "x",
    ),
    ("HTTP/1.1 200 OK\r\ncontent-LENGTH: 5\r\n\r\nhello", 200, true, "hello"),
    (
        "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nx",
        200,
        true,
        "x",
    ),
    ("HTTP/1.1 304 Not Modified\r\nContent-Length: 99\r\n\r\n", 304, true, ""),
    ("HTTP/1.1 204 No Content\r\n\r\n", 204, true, ""),
    ("HTTP/1.1 404 No\r\nConnection: Close\r\nContent-Length: 0\r\n\r\n", 404, false, ""),
    ("HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 0\r\n\r\n", 200, true, ""),
    (
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2;a=b\r\nhe\r\nA\r\nllo, world\r\n0\r\nT: 1\r\n\r\n",
        200,
        true,
        "hello, world",
    ),
    ("HTTP/1.1 200 OK\r\n\r\nuntil close", 200, false, "until close"),
];

#[test]
fn every_framing_gives_its_body() {
    for (wire, status, keep_alive, body) in WELL_FORMED {
        let reply = Reply { status, keep_alive, body_bytes: body.len() as u64, encoding: None };
        assert_eq!(parse([wire.as_bytes()]), (vec![(reply, body.into())], Ok(())), "{wire}");
    }
}

#[test]
fn what_is_not_http_is_malformed() {
    let endless = format!("HTTP/1.1 200 OK\r\nA: {}", "x".repeat(LONGEST_HEAD));
    for wire in [
        "SSH-2.0-OpenSSH\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: -1\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 99999999999999999999\r\n\r\n",
        "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nzz\r\n",
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nlonger\r\n",
        &endless,
    ] {
        assert_eq!(parse(wire.as_bytes().chunks(1000)), (vec![], Err(Malformed)), "{wire:.60}");
    }
}

proptest! {
    #![proptest_config(crate::seeded(2000))]

    #[test]
    fn the_answer_is_the_same_wherever_the_bytes_are_split(
        replies in prop::collection::vec(0..WELL_FORMED.len(), 1..5),
        damage in prop::option::of((any::<prop::sample::Index>(), any::<u8>())),
        piece_length in 1..80_usize,
    ) {
        let mut wire: Vec<u8> = replies.iter().flat_map(|&index| WELL_FORMED[index].0.bytes()).collect();
        if let Some((index, byte)) = damage {
            *index.get_mut(&mut wire) = byte;
        }
        prop_assert_eq!(parse(wire.chunks(piece_length)), parse([&wire[..]]));
    }
}
