//! Numbers with units, joined by `+ - * / % ^` and parentheses.

const MAX_NESTING: u32 = 32;

/// The value of `text`, where `scale_of` gives the worth of each lower-case unit.
pub fn evaluate(text: &str, scale_of: &dyn Fn(&str) -> Option<f64>) -> Option<f64> {
    let lower = text.to_lowercase();
    let mut parser = Parser { rest: &lower, scale_of, nesting: 0 };
    let value = parser.sum()?;
    (parser.rest.trim().is_empty() && value.is_finite()).then_some(value)
}

struct Parser<'a> {
    rest: &'a str,
    scale_of: &'a dyn Fn(&str) -> Option<f64>,
    nesting: u32,
}

impl<'a> Parser<'a> {
    fn sum(&mut self) -> Option<f64> {
        let mut value = self.product()?;
        while let Some(operator) = self.take_one_of("+-") {
            let term = self.product()?;
            value += if operator == '+' { term } else { -term };
        }
        Some(value)
    }

    fn product(&mut self) -> Option<f64> {
        let mut value = self.factor()?;
        while let Some(operator) = self.take_one_of("*/%") {
            let factor = self.factor()?;
            value = match operator {
                '*' => value * factor,
                '/' => (value / factor).trunc(),
                _ => value % factor,
            };
        }
        Some(value)
    }

    fn factor(&mut self) -> Option<f64> {
        self.nesting += 1;
        if self.nesting > MAX_NESTING {
            return None;
        }
        let mut value = match self.take_one_of("(-") {
            Some('(') => self.sum().filter(|_| self.take_one_of(")").is_some())?,
            Some(_) => -self.factor()?,
            None => self.number()?,
        };
        if self.take_one_of("^").is_some() {
            value = value.powf(self.factor()?);
        }
        self.nesting -= 1;
        Some(value)
    }

    fn number(&mut self) -> Option<f64> {
        let number = match self.rest.trim_start().strip_prefix("0x") {
            Some(digits) => {
                self.rest = digits;
                u64::from_str_radix(self.take_while(|c| c.is_ascii_hexdigit()), 16).ok()? as f64
            }
            None => self.take_while(|c| c.is_ascii_digit() || c == '.').parse().ok()?,
        };
        let unit = self.take_while(char::is_alphabetic);
        Some(number * (self.scale_of)(unit)?)
    }

    fn take_while(&mut self, belongs: fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        self.rest = text.trim_start_matches(belongs);
        &text[..text.len() - self.rest.len()]
    }

    fn take_one_of(&mut self, letters: &str) -> Option<char> {
        let text = self.rest.trim_start();
        let letter = text.chars().next().filter(|letter| letters.contains(*letter))?;
        self.rest = &text[1..];
        Some(letter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(text: &str) -> Option<f64> {
        evaluate(text, &|unit| match unit {
            "" => Some(1.0),
            "k" => Some(1024.0),
            _ => None,
        })
    }

    #[test]
    fn operators_bind_as_usual() {
        assert_eq!(value("2 + 3*4K"), Some(12_290.0));
        assert_eq!(value("(2^3^2 - 0x10) % 100"), Some(96.0));
        assert_eq!(value("10/4*-2"), Some(-4.0));
    }

    #[test]
    fn nonsense_has_no_value() {
        for text in ["", "k", "1/0", "(1", "1)", "4x", "1 2", "1..2", &"(".repeat(10_000)] {
            assert_eq!(value(text), None, "{text}");
        }
    }
}
