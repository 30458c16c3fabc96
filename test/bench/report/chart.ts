export interface Panel {
  readonly title: string;
  readonly bars: readonly {
    readonly label: string;
    readonly value: number;
    readonly text: string;
    readonly isOurs?: boolean;
  }[];
}

const [labelWidth, barWidth, rowHeight, margin] = [170, 400, 22, 16];

/** Horizontal bars as SVG, one panel under another, each on its own scale from zero. */
export function barChart(panels: readonly Panel[]): string {
  const escape = (text: string): string => text.replace(/[<>&]/g, (mark) => `&#${mark.charCodeAt(0)};`);
  const lines: string[] = [];
  let y = margin;
  for (const { title, bars } of panels) {
    lines.push(`<text x="${margin}" y="${y + 14}" font-weight="bold">${escape(title)}</text>`);
    y += rowHeight + 2;
    const largest = Math.max(...bars.map(({ value }) => value)) || 1;
    for (const { label, value, text, isOurs } of bars) {
      const width = Math.max(1, Math.round((barWidth * value) / largest));
      lines.push(
        `<text x="${labelWidth - 8}" y="${y + 13}" text-anchor="end">${escape(label)}</text>`,
        `<rect x="${labelWidth}" y="${y}" width="${width}" height="17" fill="${isOurs ? '#1f6feb' : '#afb8c1'}"/>`,
        `<text x="${labelWidth + width + 6}" y="${y + 13}">${escape(text)}</text>`,
      );
      y += rowHeight;
    }
    y += margin;
  }
  const size = `width="${labelWidth + barWidth + 100}" height="${y}"`;
  const frame = `<svg xmlns="http://www.w3.org/2000/svg" ${size} font-family="sans-serif" font-size="13" fill="#1f2328">`;
  return [frame, `<rect ${size} fill="#fff"/>`, ...lines, '</svg>\n'].join('\n');
}
