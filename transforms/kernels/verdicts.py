"""What a step of the rule says of a match: PASSES, or the bit of its reason. `explain` puts the reasons into words."""

PASSES = 0
(
    CROSSES_FOLDERS,
    JUMPS_SEPARATOR,
    LACKS_SIGN,
    INSIDE_RUN,
    TAKES_FORMAT_DIGIT,
    INSIDE_WORD,
    INSIDE_TOKEN,
    IS_SMALL_NUMBER,
    OUT_OF_PLACE,
    IS_DATE,
    TOUCHES_CHINESE,
    NOT_WHOLE_TITLE,
    OVERLAPPED,
    NUMERAL_IN_WORD,
    IN_EPISODE_NAME,
    IN_GROUP_NAME,
    IN_LATIN_TITLE,
    IN_LONGER_WORD,
) = (1 << bit for bit in range(18))
