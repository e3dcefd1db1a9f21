//! The colour that stands for a stage throughout the page.

use launcher_model::StageId;

/// Hues run from orange to magenta, and leave red to failures.
const FIRST_HUE: f64 = 50.0;
const HUES: f64 = 285.0;
/// The first stage is blue.
const START: f64 = 0.72;
/// Steps of this share put each new hue into the widest gap between the earlier ones.
const GOLDEN_STEP: f64 = 0.618_034;
/// The hues that lie closest are 5, 13, 21 or 34 stages apart, so a cycle of four gives them different lightness.
const SHADES: [f64; 4] = [0.0, 0.07, -0.09, 0.14];

/// Returns a style that sets `--colour`. The theme sets `--lightness`.
pub fn of_stage(id: StageId) -> String {
    let hue = FIRST_HUE + HUES * (START + GOLDEN_STEP * id as f64).fract();
    let shade = SHADES[id % SHADES.len()];
    format!("--colour: oklch(calc(var(--lightness) + {shade}) 0.14 {hue:.1})")
}
