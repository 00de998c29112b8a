"""Characters that look like others, or like nothing, as text from a PDF or a web page has them."""

import re
import unicodedata

# Kangxi radicals and Latin ligatures.
_COMPATIBLE = re.compile("[\u2f00-\u2fd5\u2e9f\u2ef3\ufb00-\ufb06]")
# These radicals are whole characters too, but Unicode's normal forms leave them.
_RADICALS = "⺁⺇⺌⺎⺐⺒⺓⺝⺠⻁⻄⻅⻆⻉⻋⻑⻓⻔⻘⻙⻚⻛⻜⻝⻢⻣⻤⻥⻦⻧⻨⻩⻬⻮⻰"
_CHARACTERS = "厂几小兀尢巳幺月民虎西见角贝车長长门青韦页风飞食马骨鬼鱼鸟卤麦黄齐齿龙"
# Not the joiners U+200C and U+200D, which belong to Persian words and to emoji.
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u2060\ufeff"
_PLAIN = str.maketrans(_RADICALS, _CHARACTERS, _INVISIBLE)


def without_lookalikes(text: str) -> str:
    if text.isascii():
        return text
    text = _COMPATIBLE.sub(lambda match: unicodedata.normalize("NFKC", match[0]), text.translate(_PLAIN))
    return unicodedata.normalize("NFC", text)
