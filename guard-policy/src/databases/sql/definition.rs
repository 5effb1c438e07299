//! Finds where the definition of a routine or a trigger ends, since its body can hold semicolons.

use bstr::ByteSlice;

use super::cursor::Cursor;
use super::script::Statement;

pub struct Definition {
    pub name: String,
    /// There were this many steps before it.
    pub first_step: usize,
    /// This many blocks are open.
    depth: isize,
}

impl Definition {
    pub fn begun_by(statement: &Statement, first_step: usize) -> Option<Self> {
        // A `DEFINER` can stand between the two.
        const MOST_BETWEEN: usize = 12;
        let mut words = Cursor::new(statement, 0);
        words.take("CREATE").then_some(())?;
        for _ in 0..MOST_BETWEEN {
            if words.take("PROCEDURE FUNCTION TRIGGER EVENT") {
                words.take_phrase("IF NOT EXISTS");
                return Some(Self { name: words.short_name()?, first_step, depth: 0 });
            }
            if words.is_at("TABLE VIEW INDEX DATABASE SCHEMA TYPE USER ROLE") {
                break;
            }
            words.next_word();
        }
        None
    }

    /// Takes each of its statements, and returns true for the last.
    pub fn ends_with(&mut self, statement: &Statement) -> bool {
        let mut words = Cursor::new(statement, 0);
        while !words.rest().is_empty() {
            // A script's own delimiter can be `$$`.
            match words.next_word().trim_end_with(|last| last == '$') {
                b"BEGIN" | b"CASE" => self.depth += 1,
                b"END" if !words.take("IF LOOP WHILE REPEAT") => {
                    words.take("CASE");
                    self.depth -= 1;
                }
                _ => {}
            }
        }
        self.depth <= 0
    }
}
