//go:build linux

package main

import (
	"fmt"
	"html"
	"slices"
	"strings"
)

// The chart paints its own background, so it is legible even where the viewer's colour scheme is not the page's.
const chartStyle = `<style>
text { font: 13px -apple-system, "Segoe UI", Helvetica, Arial, sans-serif; fill: #1f2328 }
.title { font-size: 16px; font-weight: 600 } .ratio { font-weight: 600 } .note { font-size: 12px; fill: #59636e }
.page { fill: #fff; stroke: #d1d9e0 } .holdfast { fill: #0969da } .peer { fill: #afb8c1 }
@media (prefers-color-scheme: dark) {
  text { fill: #f0f6fc } .note { fill: #9198a1 }
  .page { fill: #0d1117; stroke: #3d444d } .holdfast { fill: #4493f8 } .peer { fill: #59636e }
}
</style>
`

// Positions in the chart, in pixels.
const (
	chartWidth, chartMargin = 860, 20
	chartTop, rowHeight     = 72, 40
	barLeft, barWidth       = 370, 300
	barHeight               = 14
)

// chart draws a pair of bars for each row that both products have, wins and losses alike.
func (r *run) chart() string {
	compared := slices.DeleteFunc(r.compare(centrifugo, rows), func(c comparison) bool { return !c.compared })
	height := chartTop + rowHeight*len(compared) + chartMargin/2

	var svg strings.Builder
	text := func(x float64, y int, attributes, content string) {
		fmt.Fprintf(&svg, `<text x="%.0f" y="%d" %s>%s</text>`+"\n", x, y, attributes, html.EscapeString(content))
	}
	bar := func(x, width float64, y int, class, label string) {
		fmt.Fprintf(&svg, `<rect x="%.0f" y="%d" width="%.1f" height="%d" rx="2" class="%s"/>`+"\n", x, y, width, barHeight, class)
		text(x+width+6, y+barHeight-3, `class="note"`, label)
	}

	const title = "What each job costs in Holdfast and in Centrifugo"
	fmt.Fprintf(&svg, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" role="img">`+"\n", chartWidth, height)
	fmt.Fprintf(&svg, "<title>%s</title>\n%s", title, chartStyle)
	fmt.Fprintf(&svg, `<rect x="0.5" y="0.5" width="%d" height="%d" rx="6" class="page"/>`+"\n", chartWidth-1, height-1)
	text(chartMargin, 32, `class="title"`, title)
	text(chartMargin, 52, `class="note"`, "Shorter is better. Each pair of bars has its own scale, from zero.")
	bar(590, barHeight, 20, "holdfast", "Holdfast")
	bar(690, barHeight, 20, "peer", "Centrifugo "+r.Peer)

	for i, c := range compared {
		y, longest := chartTop+i*rowHeight, max(c.ours, c.theirs)
		text(chartMargin, y+barHeight+5, `class="label"`, c.label)
		bar(barLeft, max(barWidth*c.ours/longest, 0), y, "holdfast", c.unit.format(c.ours))
		bar(barLeft, max(barWidth*c.theirs/longest, 0), y+barHeight+2, "peer", c.unit.format(c.theirs))
		outcome := c.ratio() + " less"
		if c.ours > c.theirs {
			outcome = number(c.ours/c.theirs) + "× more"
		}
		text(chartWidth-chartMargin, y+barHeight+5, `class="ratio" text-anchor="end"`, outcome)
	}
	return svg.String() + "</svg>\n"
}
