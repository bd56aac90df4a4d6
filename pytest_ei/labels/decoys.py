"""Descriptions written by a model with no feature in view, among which a label must stand out.

Topics, single words and kinds of text, shuffled so that the first few are as varied as the whole.
"""

_POOL = """
grammar lessons; text about renting a flat; insurance policies; railway timetables; banking fees;
wine tasting; mountain climbing; the word whose; trees; the word across; satellites; probability;
genetics; file extensions; bread baking; bird migration; the word rarely; office meetings;
the word never; welding; plural nouns; leather goods; playgrounds; helicopters; the word ladder;
pirates; libraries; furniture; wallpaper; accounting; text about losing weight;
the second half of a long word; descriptions of smell; a comma in a list; fishing gear;
instructions in a recipe; prepositions of place; charity appeals; windmills; funerals;
promises and pledges; the word wet; results of an experiment; rockets; the word choose; childcare;
solar panels; the word almost; past participles; spreadsheets; naval battles; perfume;
the word empty; time zones; discussion of voting systems; the word several; the word ticket;
the word bottle; names of programming languages; the word whisper; the word round; carpets;
names of universities; the word loud; postal codes; sleep disorders; the word already;
words that begin with un-; cathedrals; misspelt words; soap; yoga poses; Latin phrases;
terms of endearment; footnote markers; algebra; questions about refunds; cosmetics; passwords;
pensions; sauces; terms related to speed; soups; chapter headings; newspaper headlines; knitting;
hotel bookings; job interviews; phrases that introduce an example; hairstyles; blood tests;
the word against; batteries; comparative adjectives; pottery; gift wrapping; trams; taxis; tents;
swimming strokes; motorcycles; insects; circus acts; martial arts; clocks; currency symbols;
x-rays; fossils; court verdicts; adverbs of manner; plastics; the word between; textiles;
stand-up comedy; tax returns; the word enough; allergies; air conditioning; seaweed; rivers;
skiing; postage stamps; the word yellow; jewellery; sarcastic remarks; antibiotics;
real estate listings; board games; names of constellations; crossword clues; firefighting; candles;
sailing knots; the word because; words ending in -tion; soil erosion; Japanese particles;
sounds that machines make; apologies; abbreviations; the word follow; tunnels; golf; cocktails;
the word basket; sewage treatment; beer brewing; version numbers; laundry; oil drilling;
terms for geometric shapes; butterflies; the word twice; names of medicines; inflation;
a repeated word; coins; roofing; German words; complaints about service; irrigation; quarries;
mentions of job titles; orchards; product warranties; spices; tattoos; prisons; closing brackets;
Spanish articles; jazz; text about a power cut; mosaics; cloud types; theme parks; clothing sizes;
bones of the body; dairy farming; whales; lotteries; submarines; ice hockey; surfing;
locks and keys; the word open; the word button; musical instruments; thunder and lightning;
smoking; hexadecimal numbers; concrete; zoos; chess openings; poker; the word outside;
hyphenated compounds; online dating; tennis; origami; tea ceremonies; disclaimers in small print;
the word wait; gardening tools; the word window; patents; opera; eyesight; coffee; ambulances;
hats; electric circuits; caves; the word blanket; optics; bicycles; badminton; quotation marks;
school exams; nuclear power; hearing aids; lifts and escalators; dentistry; magic tricks;
stage directions in a play; the word under; reviews of restaurants; reports of a burglary; cheese;
customs duties; harvest festivals; the word pocket; comic books; typefaces; percentages;
thermodynamics; glaciers; phrases that compare two prices; immigration forms; reptiles;
the word narrow; folk dances; parachutes; beekeeping; expressions of gratitude; skateboarding;
radio broadcasts; words in capital letters; the word engine; things made of rubber;
words for anger; variable names in a loop; the word perhaps; recycling; fungi;
conditions in a contract; surgery; the word silver; road works; swear words; the word signal;
traffic signs; possessive pronouns; mathematical symbols; mortgages; terms related to temperature;
dinosaurs; the word carry; printers; names of sports teams; polite requests; canals; SQL keywords;
medieval castles; anime; mining; mentions of brand names; museums; plumbing; emoji; rhyming words;
chocolate; the word heavy; camping; slang; trade unions; archery; the start of a paragraph;
graffiti; shipping containers; birthday parties; sharks; paint; the word either; calligraphy;
the word forget; house cleaning; HTML tags; French verbs; coral reefs; archaeology;
tropical storms; deserts; vaccines; the word seven; warnings and cautions; earthquakes; sculpture;
tides; farm machinery; umbrellas; cacti; the word beside; islands; parts of a ship; modal verbs;
Russian surnames; breakfast cereal; fireworks; verbs of motion; error messages;
directions on a compass; steps in an installation guide; the word unless; the end of a sentence;
descriptions of texture; military ranks; espionage; references to deadlines; telescopes; gemstones;
the word tomorrow; the word during; puppets; horror films; carpentry; wildfires; the word early;
lighthouses; diplomacy; toys; the word meanwhile; shopping discounts; wedding customs;
computer viruses; databases; mirrors; the word throw; greetings; volcanoes; email addresses;
onomatopoeia; podcasts; photography; ballet; the word measure; cryptography; parking fines;
the word sharp; microscopes; captions of photographs; the word instead; fairy tales; list bullets;
exclamations; bankruptcy; rugby; maps; bridges; the word towards; the word quickly; census data;
expressions of doubt; auctions; sewing patterns; baseball; boxing; ordinal numbers;
references to family members; the word broken; nutrition facts; units of length; horse racing;
discussion of climate policy; pregnancy; advertising slogans; the word climb; television series;
the word thick; glassblowing; the word borrow; barbecues; wrestling; the word although;
the word corner; robots; elections; ferries; answers in a quiz; supermarkets
"""
DECOYS = tuple(each.strip() for each in _POOL.split(";"))
