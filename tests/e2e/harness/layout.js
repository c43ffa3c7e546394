// Runs in a page. Returns what does not fit, with each letter `spacing` wider than its font makes it.
(spacing) => {
  // The content security policy allows no style element, but it allows a sheet that a script makes.
  const sheet = new CSSStyleSheet();
  sheet.replaceSync(`* { letter-spacing: ${spacing} !important; }`);
  document.adoptedStyleSheets = [sheet];

  // These scroll or cut their text by design. So does a list while it is a table, which on a phone it is not.
  const isTable = (element) => element.matches(".scroll") && getComputedStyle(element.firstChild).display === "table";
  const mayHideText = (element) => element.matches("input, select, pre, .clipped, .sample td") || isTable(element);
  const spills = (element) => element.clientWidth > 0 && element.scrollWidth > element.clientWidth && !mayHideText(element);
  // What floats over the page does not widen it.
  const isOffScreen = (element) => {
    const { left, right, top } = element.getBoundingClientRect();
    return element.matches("dialog, #toasts") && (left < 0 || top < 0 || right > innerWidth);
  };

  const misfits = [...document.querySelectorAll("*")].filter((element) => spills(element) || isOffScreen(element));
  const innermost = misfits.filter((outer) => !misfits.some((inner) => inner !== outer && outer.contains(inner)));
  return innermost.map((element) => `<${element.localName} class="${element.className}"> ${element.textContent.slice(0, 40)}`);
}
