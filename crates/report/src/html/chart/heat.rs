//! Shades the cells of a table by their figures.

use maud::{Markup, html};

/// The shades span at least this ratio, so that noise does not look like a cliff.
const LEAST_RANGE: f64 = 4.0;

/// A logarithmic range of shades.
pub struct Shades {
    least: f64,
    palest: f64,
    darkest: f64,
}

impl Shades {
    /// `None` if no figure is above zero.
    pub fn of(figures: impl Iterator<Item = f64> + Clone) -> Option<Self> {
        let positive = figures.clone().filter(|figure| *figure > 0.0);
        let (low, high) = (positive.clone().reduce(f64::min)?, positive.reduce(f64::max)?);
        let least = figures.reduce(f64::min)?;
        // Next to a zero, any figure stands out.
        let palest = if least > 0.0 { low } else { low / LEAST_RANGE };
        Some(Self { least, palest, darkest: high.max(palest * LEAST_RANGE) })
    }

    /// The value of a cell's `style`.
    pub fn style(&self, figure: f64) -> String {
        let share =
            (figure.max(self.palest) / self.palest).ln() / (self.darkest / self.palest).ln();
        format!("--heat:{:.0}", if share.is_finite() { share * 100.0 } else { 0.0 })
    }

    pub fn legend(&self, show: impl Fn(f64) -> String) -> Markup {
        html! { span.shades { (show(self.least)) i {} (show(self.darkest)) } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_is_pale_and_a_step_from_zero_is_dark() {
        let darkest =
            |figures: [f64; 2]| Shades::of(figures.into_iter()).unwrap().style(figures[1]);
        assert_eq!(darkest([100.0, 105.0]), "--heat:4");
        assert_eq!(darkest([0.0, 4096.0]), "--heat:100");
    }
}
