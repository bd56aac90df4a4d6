version: 1
title: The 52 mental factors of the Theravada Abhidhamma
note: >-
  Model-compiled from the sources below and not checked by a scholar of the tradition. The rules
  follow the Pali of chapter 2 of the Abhidhammattha Sangaha and hold across all 121 types of
  consciousness; they concern a single moment of consciousness, not a longer episode. The three
  abstinences have no rule among themselves, since they arise singly in mundane states and together
  in supramundane ones. The function phrases, some aliases and the list of types used to check the
  rules (matched to the chapter's totals) come from the model's own knowledge; no rule rests on that
  alone.
sources:
  - "Anuruddha, Abhidhammattha Sangaha, chapter 2 (Pali, Sixth Council edition),
    https://github.com/etomelk/Abhidhammattha-sangaha-library (sangaha/c/ch2.html)"
  - "Narada, A Manual of Abhidhamma, Immoral Consciousness (opening part),
    https://www.wisdomlib.org/buddhism/book/a-manual-of-abhidhamma/d/doc601.html"
  - "Narada, A Manual of Abhidhamma, Different Combinations of Mental States (opening part),
    https://realtruthlife.blogspot.com/2011/05/abhidhammattha-sangaha-different.html"
  - "Buddhavacana, Compendium of Mental Factors (English names),
    https://github.com/ChristineTham/buddhavacana
    (content/en/docs/Abhidhamma/Sangaha/cetasika.md)"
groups:
  universal: [phassa, vedana, sanna, cetana, ekaggata, jivitindriya, manasikara]
  occasional: [vitakka, vicara, adhimokkha, viriya, piti, chanda]
  unwholesome: [moha, ahirika, anottappa, uddhacca, lobha, ditthi, mana, dosa, issa, macchariya,
    kukkucca, thina, middha, vicikiccha]
  beautiful: [saddha, sati, hiri, ottappa, alobha, adosa, tatramajjhattata, kayapassaddhi,
    cittapassaddhi, kayalahuta, cittalahuta, kayamuduta, cittamuduta, kayakammannata,
    cittakammannata, kayapagunnata, cittapagunnata, kayujjukata, cittujjukata, sammavaca,
    sammakammanta, samma-ajiva, karuna, mudita, panna]
  unwholesome_universal: [moha, ahirika, anottappa, uddhacca]
  beautiful_universal: [saddha, sati, hiri, ottappa, alobha, adosa, tatramajjhattata, kayapassaddhi,
    cittapassaddhi, kayalahuta, cittalahuta, kayamuduta, cittamuduta, kayakammannata,
    cittakammannata, kayapagunnata, cittapagunnata, kayujjukata, cittujjukata]
  abstinence: [sammavaca, sammakammanta, samma-ajiva]
  illimitable: [karuna, mudita]
factors:
  phassa:
    also: [contact, sense impression]
    function: brings the mind into touch with its object
    normative_role: variable
    always_with: [universal]
    never_with: []
  vedana:
    also: [feeling, feeling tone]
    function: experiences the object as pleasant, painful or neutral
    normative_role: variable
    always_with: [universal]
    never_with: []
  sanna:
    also: [perception, recognition]
    function: marks the object so that it can be known again
    normative_role: variable
    always_with: [universal]
    never_with: []
  cetana:
    also: [volition, intention]
    function: organises the other factors to act on the object
    normative_role: variable
    always_with: [universal]
    never_with: []
  ekaggata:
    also: [one-pointedness, concentration, cittekaggata]
    function: gathers the mind on a single object
    normative_role: variable
    always_with: [universal]
    never_with: []
  jivitindriya:
    also: [life faculty, mental life faculty, vitality, psychic life]
    function: keeps the factors that arise with it alive
    normative_role: variable
    always_with: [universal]
    never_with: []
  manasikara:
    also: [attention]
    function: turns the mind towards its object
    normative_role: variable
    always_with: [universal]
    never_with: []
  vitakka:
    also: [initial application, applied thought]
    function: places the mind on the object
    normative_role: variable
    always_with: [universal, vicara]
    never_with: []
  vicara:
    also: [sustained application, sustained thought]
    function: keeps the mind exploring the object
    normative_role: variable
    always_with: [universal]
    never_with: []
  adhimokkha:
    also: [decision, determination, resolution]
    function: settles on the object
    normative_role: variable
    always_with: [universal]
    never_with: [vicikiccha]
  viriya:
    also: [energy, effort]
    function: holds up the other factors and drives them on
    normative_role: variable
    always_with: [universal]
    never_with: []
  piti:
    also: [zest, rapture]
    function: refreshes the mind with delight in the object
    normative_role: variable
    always_with: [universal, adhimokkha]
    never_with: [dosa, issa, macchariya, kukkucca, vicikiccha]
  chanda:
    also: [desire, desire to act, conation]
    function: wants to act or to reach the object
    normative_role: variable
    always_with: [universal, adhimokkha, viriya]
    never_with: [vicikiccha]
  moha:
    also: [delusion, ignorance]
    function: hides what the object really is
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, viriya]
    never_with: [beautiful]
  ahirika:
    also: [shamelessness, ahiri]
    function: lets wrong be done with no inner recoil
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, viriya]
    never_with: [beautiful]
  anottappa:
    also: [fearlessness of wrongdoing, recklessness]
    function: lets wrong be done with no fear of its results
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, viriya]
    never_with: [beautiful]
  uddhacca:
    also: [restlessness, agitation]
    function: keeps the mind from settling
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, viriya]
    never_with: [beautiful]
  lobha:
    also: [greed, attachment]
    function: clings to the object
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda]
    never_with: [beautiful, dosa, issa, macchariya, kukkucca, vicikiccha]
  ditthi:
    also: [wrong view, misbelief]
    function: holds a mistaken reading of things to be true
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      lobha]
    never_with: [beautiful, mana, dosa, issa, macchariya, kukkucca, vicikiccha]
  mana:
    also: [conceit, pride]
    function: rates the self against others
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      lobha]
    never_with: [beautiful, ditthi, dosa, issa, macchariya, kukkucca, vicikiccha]
  dosa:
    also: [hatred, aversion, anger]
    function: strikes against the object
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda]
    never_with: [beautiful, piti, lobha, ditthi, mana, vicikiccha]
  issa:
    also: [envy, jealousy]
    function: resents the success of others
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      dosa]
    never_with: [beautiful, piti, lobha, ditthi, mana, macchariya, kukkucca, vicikiccha]
  macchariya:
    also: [avarice, stinginess]
    function: cannot bear to share what one has
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      dosa]
    never_with: [beautiful, piti, lobha, ditthi, mana, issa, kukkucca, vicikiccha]
  kukkucca:
    also: [worry, remorse, regret]
    function: grieves over wrong done or good left undone
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      dosa]
    never_with: [beautiful, piti, lobha, ditthi, mana, issa, macchariya, vicikiccha]
  thina:
    also: [sloth]
    function: saps the drive of consciousness
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      middha]
    never_with: [beautiful, vicikiccha]
  middha:
    also: [torpor]
    function: makes the other factors dull and unfit for work
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, adhimokkha, viriya, chanda,
      thina]
    never_with: [beautiful, vicikiccha]
  vicikiccha:
    also: [doubt, sceptical doubt, skeptical doubt]
    function: wavers and cannot take a side
    normative_role: unwholesome
    always_with: [universal, unwholesome_universal, vitakka, vicara, viriya]
    never_with: [beautiful, adhimokkha, piti, chanda, lobha, ditthi, mana, dosa, issa, macchariya,
      kukkucca, thina, middha]
  saddha:
    also: [faith, confidence]
    function: clears the mind through trust
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  sati:
    also: [mindfulness]
    function: keeps the object present and unforgotten
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  hiri:
    also: [shame, moral shame]
    function: recoils from wrong out of self-respect
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  ottappa:
    also: [fear of wrongdoing, moral dread]
    function: shrinks from wrong in view of blame and results
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  alobha:
    also: [non-greed, non-attachment]
    function: leaves the object ungrasped
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  adosa:
    also: [non-hatred, goodwill, non-aversion]
    function: meets the object without hostility
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  tatramajjhattata:
    also: [neutrality of mind, equanimity]
    function: keeps the mind balanced and impartial
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  kayapassaddhi:
    also: [tranquillity of the mental body, tranquillity of mental factors,
      tranquility of the mental body]
    function: calms the mental factors
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  cittapassaddhi:
    also: [tranquillity of consciousness, tranquillity of mind, tranquility of consciousness]
    function: calms consciousness
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  kayalahuta:
    also: [lightness of the mental body, lightness of mental factors]
    function: frees the mental factors from heaviness
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  cittalahuta:
    also: [lightness of consciousness, lightness of mind]
    function: frees consciousness from heaviness
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  kayamuduta:
    also: [malleability of the mental body, malleability of mental factors]
    function: frees the mental factors from rigidity
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  cittamuduta:
    also: [malleability of consciousness, malleability of mind]
    function: frees consciousness from rigidity
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  kayakammannata:
    also: [wieldiness of the mental body, wieldiness of mental factors]
    function: makes the mental factors fit for work
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  cittakammannata:
    also: [wieldiness of consciousness, wieldiness of mind]
    function: makes consciousness fit for work
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  kayapagunnata:
    also: [proficiency of the mental body, proficiency of mental factors]
    function: makes the mental factors sound and capable
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  cittapagunnata:
    also: [proficiency of consciousness, proficiency of mind]
    function: makes consciousness sound and capable
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  kayujjukata:
    also: [rectitude of the mental body, rectitude of mental factors, kayujukata]
    function: keeps the mental factors straight and free of guile
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  cittujjukata:
    also: [rectitude of consciousness, rectitude of mind, cittujukata]
    function: keeps consciousness straight and free of guile
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
  sammavaca:
    also: [right speech, samma-vaca]
    function: holds back from wrong speech
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome, illimitable]
  sammakammanta:
    also: [right action, samma-kammanta]
    function: holds back from wrong bodily action
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome, illimitable]
  samma-ajiva:
    also: [right livelihood, sammajiva]
    function: holds back from wrong ways of making a living
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome, illimitable]
  karuna:
    also: [compassion]
    function: wishes to relieve the suffering of others
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome, abstinence, mudita]
  mudita:
    also: [appreciative joy, sympathetic joy, altruistic joy]
    function: is glad at the success of others
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome, abstinence, karuna]
  panna:
    also: [wisdom, wisdom faculty, non-delusion, amoha, pannindriya]
    function: sees the object as it really is
    normative_role: beautiful
    always_with: [universal, beautiful_universal, adhimokkha, viriya, chanda]
    never_with: [unwholesome]
