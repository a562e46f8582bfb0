// Shows each of `pages` in frames of several widths and colour schemes, and replaces this document
// with a JSON list of what each looked like.

const views = [[1100, "light"], [1100, "dark"], [700, "light"], [340, "dark"]];
const frames = Object.entries(pages).flatMap(([name, html]) => views.map(([width, scheme]) => {
  const frame = document.createElement("iframe");
  frame.style = `width:${width}px; height:800px; border:0; color-scheme:${scheme}`;
  frame.srcdoc = html;
  document.body.append(frame);
  return { name, width, scheme, frame };
}));

function luminance(colour) {
  const full = colour.startsWith("color(") ? 1 : 255;
  const linear = (part) => (part <= 0.04045 ? part / 12.92 : ((part + 0.055) / 1.055) ** 2.4);
  const [red, green, blue] = colour.match(/[\d.]+/g).map((part) => linear(part / full));
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
}

function background(element) {
  const colour = getComputedStyle(element).backgroundColor;
  return colour === "rgba(0, 0, 0, 0)" ? background(element.parentElement) : colour;
}

function contrast(element) {
  const style = getComputedStyle(element);
  const ink = element.tagName === "text" ? style.fill : style.color;
  const [one, other] = [ink, background(element)].map((colour) => luminance(colour) + 0.05);
  return Math.max(one / other, other / one);
}

function faults(view) {
  const page = view.document;
  const all = (selector, root = page) => [...root.querySelectorAll(selector)];
  const width = page.documentElement.clientWidth;
  const found = [];
  if (page.documentElement.scrollWidth > width) found.push("the page scrolls sideways");
  if (view.performance.getEntriesByType("resource").length) found.push("it loads something");
  for (const element of all("script, img, link, iframe, object, [src], [href], [onerror]")) {
    found.push(`a foreign element: ${element.tagName}`);
  }
  for (const element of all("main *")) {
    const hasText = [...element.childNodes].some((node) => node.nodeValue?.trim());
    if (hasText && contrast(element) < 4.5) found.push(`faint: ${element.textContent}`);
  }
  for (const figure of all(".plot > svg, .ticks > svg")) {
    const labels = all("text", figure).map((text) => [text.textContent, text.getBoundingClientRect()]);
    if (labels.length < 2) found.push("an axis has fewer than two labels");
    labels.forEach(([words, box], index) => {
      if (box.left < 0 || box.right > width || box.height < 10) found.push(`unreadable: ${words}`);
      for (const [others, next] of labels.slice(index + 1)) {
        const isBeside = box.right <= next.left || next.right <= box.left;
        const isAbove = box.bottom - 2 <= next.top || next.bottom - 2 <= box.top;
        if (!isBeside && !isAbove) found.push(`${words} covers ${others}`);
      }
    });
  }
  for (const plot of all(".plot")) {
    const isDrawn = all("path", plot).some((path) => path.getBoundingClientRect().width > 0);
    if (!isDrawn || plot.firstChild.clientWidth < 150) found.push("a plot is empty or squeezed");
  }
  return found;
}

onload = () => {
  const seen = frames.map(({ frame, ...shown }) => {
    const page = frame.contentDocument;
    page.querySelectorAll("details").forEach((details) => (details.open = true));
    return {
      ...shown,
      faults: faults(frame.contentWindow),
      is_dark: luminance(background(page.body)) < 0.1,
      verdict_bottom: page.querySelector("h1 .verdict").getBoundingClientRect().bottom,
      headings: [...page.querySelectorAll("h2")].map((heading) => heading.textContent),
      text: page.body.innerText,
    };
  });
  // As escapes, these letters come through the browser's dump unchanged.
  const escape = (letter) => "\\u" + letter.charCodeAt(0).toString(16).padStart(4, "0");
  document.body.textContent = JSON.stringify(seen).replace(/[<>&\u00a0]/g, escape);
};
