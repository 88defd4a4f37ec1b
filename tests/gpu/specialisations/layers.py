from specialisations import SPECIALISATIONS, each_float

SPECIALISATIONS |= {
    "sparse": [*each_float(PACK=2, SPAN=32), *each_float(PACK=1, SPAN=1)],
}
