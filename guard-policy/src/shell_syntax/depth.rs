//! Upper bounds on how deeply text nests, because the parser recurses and backtracks.
//!
//! Where the end of a level is in doubt, the level counts as never ending.

use brush_parser::Token;

/// A longer `[[ … ]]` makes a tree too deep to walk.
const LONGEST_TEST: usize = 256;
/// Each one multiplies the parser's work.
const MOST_SUBSCRIPTS: usize = 6;
/// Quotes can hide which of them close, and this many open ones still fit on the stack.
const MOST_DOUBTFUL_BRACKETS: usize = 1000;

/// Of `$(`, `${`, `$[` and patterns such as `@(`.
///
/// Outside them, quotes are not followed: a here-document would lead that astray. Each of them
/// begins its quoting afresh, so inside they can be.
pub fn of_substitutions(text: &[u8]) -> usize {
    // The byte that ends each open level.
    let mut open: Vec<u8> = Vec::new();
    let (mut endless, mut deepest, mut at) = (0, 0, 0);
    // Within a level that never ends: the brackets that seem open, and how many there were.
    let (mut unclosed, mut doubtful) = (Vec::new(), 0);
    while at < text.len() {
        let (rest, inside) = (&text[at..], open.last().copied());
        let starts_word = at > 0 && b" \t\n;&|(".contains(&text[at - 1]);
        let opener = match rest {
            [b'$', b'(', ..] => Some(b')'),
            [b'$', b'{', ..] => Some(b'}'),
            [b'$', b'[', ..] => Some(b']'),
            [b'@' | b'!' | b'*' | b'+' | b'?', b'(', ..] if inside.is_none() => Some(b')'),
            _ => None,
        };
        let in_doubt = match (inside, rest) {
            (None, _) => false,
            (Some(b'\''), _) => opener.is_some(),
            (Some(_), [b'`', ..]) => true,
            (Some(b'"'), _) => false,
            (Some(b'}' | b']'), [b'\'', ..]) => true,
            (Some(_), [b'$', b'\'', ..] | [b'<', b'<', ..]) => true,
            (Some(_), _) => starts_word && (rest[0] == b'#' || rest.starts_with(b"case")),
        };
        if in_doubt {
            endless += levels(&std::mem::take(&mut open));
        }
        match (opener, open.last().copied(), rest[0]) {
            (Some(closer), ..) => {
                open.push(closer);
                at += 1;
            }
            (_, None, byte @ (b'(' | b'['))
                if endless > 0 && (byte == b'(' || is_in_name(&text[at - 1])) =>
            {
                unclosed.push(if byte == b'(' { b')' } else { b']' });
                doubtful += 1;
            }
            (_, None, byte) if unclosed.last() == Some(&byte) => {
                unclosed.pop();
            }
            (_, None, _) => {}
            (_, Some(closer), byte) if byte == closer => {
                open.pop();
            }
            (_, Some(b'\''), _) => {}
            (.., b'\\') if rest.get(1) != Some(&b'$') => at += 1,
            (_, Some(b'"'), _) => {}
            (.., quote @ (b'\'' | b'"')) => open.push(quote),
            (.., b'(') => open.push(b')'),
            (.., b'{') => open.push(b'}'),
            (_, Some(b'}' | b']'), b'[') if is_in_name(&text[at - 1]) => open.push(b']'),
            _ => {}
        }
        deepest = deepest.max(endless + levels(&unclosed) + levels(&open));
        if doubtful > MOST_DOUBTFUL_BRACKETS {
            return usize::MAX;
        } else if open.len() > 1000 {
            break;
        }
        at += 1;
    }
    deepest
}

/// A quote is no level, and the parser backtracks far more over a subscript than over the others.
fn levels(closers: &[u8]) -> usize {
    let weight = |closer: &u8| match closer {
        b'\'' | b'"' => 0,
        b']' => 4,
        _ => 1,
    };
    closers.iter().map(weight).sum()
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_'
}

/// In a word that may assign to an array's element, as `a[b[1]]=2` does.
fn subscripts(word: &[u8]) -> usize {
    let is_element = word.iter().find(|byte| !is_in_name(byte)) == Some(&b'[');
    word.windows(2).filter(|pair| is_element && is_in_name(&pair[0]) && pair[1] == b'[').count()
}

/// Of groups, loops and conditions.
pub fn of_groups(tokens: &[Token]) -> usize {
    const KINDS: [(&[&str], &str); 6] = [
        (&["("], ")"),
        (&["{"], "}"),
        (&["if"], "fi"),
        (&["case"], "esac"),
        (&["while", "until", "for", "select"], "done"),
        (&["coproc"], "never ended"),
    ];
    let (mut open, mut deepest) = ([0_usize; KINDS.len()], 0);
    let (mut starts_command, mut negations, mut test) = (true, 0, None);
    for token in tokens {
        let (text, is_operator) = (token.to_str(), matches!(token, Token::Operator(..)));
        for ((openers, closer), count) in KINDS.iter().zip(&mut open) {
            if openers.contains(&text) {
                *count += 1;
            } else if text == *closer && (starts_command || is_operator) {
                *count = count.saturating_sub(1);
            }
        }
        negations = if text == "!" { negations + 1 } else { 0 };
        test = match text {
            "]]" => None,
            _ => test.map(|length| length + 1).or((text == "[[").then_some(0)),
        };
        if test > Some(LONGEST_TEST) || subscripts(text.as_bytes()) > MOST_SUBSCRIPTS {
            return usize::MAX;
        }
        deepest = deepest.max(open.iter().sum::<usize>() + negations);
        starts_command = is_operator && !text.contains(['<', '>'])
            || starts_command && matches!(text, "}" | "fi" | "esac" | "done");
    }
    deepest
}
