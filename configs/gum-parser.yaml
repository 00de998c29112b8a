format_version: 4
preset: fairseq
description: A phrase parser of English with BERT, trained on GUM, whose trees are a parser's output.

source: {lang: en}
target: {lang: zh}

parser:
  scheme: ptb
  bert: google-bert/bert-base-cased
  train:
    phrase_model: multi-class-span
    char_embed_dim: 32
    char_lstm_dim: 32
    bert_dim: 200
    parser_lstm_dim: 150
    parser_lstm_layers: 2
    phrase_span_dim: 150
    parser_dropout: 0.25
    adam_betas: [0.9, 0.9]
    lr: 0.003
    lr_scheduler: polynomial_decay
    warmup_updates: 50
    clip_norm: 5
    max_tokens: 600
    max_update: 1200
    total_num_update: 1200

treebanks:
  # The documents of GUM's own splits that are under a CC BY or BY-SA licence.
  gum:
    scheme: ptb
    format: brackets
    train:
      - constituency/gum/const/GUM_academic_art.ptb
      - constituency/gum/const/GUM_academic_census.ptb
      - constituency/gum/const/GUM_academic_economics.ptb
      - constituency/gum/const/GUM_academic_enjambment.ptb
      - constituency/gum/const/GUM_academic_epistemic.ptb
      - constituency/gum/const/GUM_academic_games.ptb
      - constituency/gum/const/GUM_academic_huh.ptb
      - constituency/gum/const/GUM_academic_implicature.ptb
      - constituency/gum/const/GUM_academic_lighting.ptb
      - constituency/gum/const/GUM_academic_mutation.ptb
      - constituency/gum/const/GUM_academic_replication.ptb
      - constituency/gum/const/GUM_academic_salinity.ptb
      - constituency/gum/const/GUM_academic_theropod.ptb
      - constituency/gum/const/GUM_academic_thrones.ptb
      - constituency/gum/const/GUM_bio_bernoulli.ptb
      - constituency/gum/const/GUM_bio_chao.ptb
      - constituency/gum/const/GUM_bio_enfant.ptb
      - constituency/gum/const/GUM_bio_fillmore.ptb
      - constituency/gum/const/GUM_bio_galois.ptb
      - constituency/gum/const/GUM_bio_goode.ptb
      - constituency/gum/const/GUM_bio_gordon.ptb
      - constituency/gum/const/GUM_bio_hadid.ptb
      - constituency/gum/const/GUM_bio_higuchi.ptb
      - constituency/gum/const/GUM_bio_holt.ptb
      - constituency/gum/const/GUM_bio_jerome.ptb
      - constituency/gum/const/GUM_bio_marbles.ptb
      - constituency/gum/const/GUM_bio_moreau.ptb
      - constituency/gum/const/GUM_bio_nida.ptb
      - constituency/gum/const/GUM_bio_padalecki.ptb
      - constituency/gum/const/GUM_bio_theodorus.ptb
      - constituency/gum/const/GUM_court_carpet.ptb
      - constituency/gum/const/GUM_court_equality.ptb
      - constituency/gum/const/GUM_court_fire.ptb
      - constituency/gum/const/GUM_court_prince.ptb
      - constituency/gum/const/GUM_court_property.ptb
      - constituency/gum/const/GUM_interview_ants.ptb
      - constituency/gum/const/GUM_interview_brotherhood.ptb
      - constituency/gum/const/GUM_interview_chomsky.ptb
      - constituency/gum/const/GUM_interview_cocktail.ptb
      - constituency/gum/const/GUM_interview_daly.ptb
      - constituency/gum/const/GUM_interview_dungeon.ptb
      - constituency/gum/const/GUM_interview_herrick.ptb
      - constituency/gum/const/GUM_interview_licen.ptb
      - constituency/gum/const/GUM_interview_mcguire.ptb
      - constituency/gum/const/GUM_interview_mckenzie.ptb
      - constituency/gum/const/GUM_interview_messina.ptb
      - constituency/gum/const/GUM_interview_onion.ptb
      - constituency/gum/const/GUM_interview_peres.ptb
      - constituency/gum/const/GUM_interview_shalev.ptb
      - constituency/gum/const/GUM_interview_stardust.ptb
      - constituency/gum/const/GUM_news_afghan.ptb
      - constituency/gum/const/GUM_news_asylum.ptb
      - constituency/gum/const/GUM_news_clock.ptb
      - constituency/gum/const/GUM_news_crane.ptb
      - constituency/gum/const/GUM_news_defector.ptb
      - constituency/gum/const/GUM_news_election.ptb
      - constituency/gum/const/GUM_news_expo.ptb
      - constituency/gum/const/GUM_news_flag.ptb
      - constituency/gum/const/GUM_news_hackers.ptb
      - constituency/gum/const/GUM_news_ie9.ptb
      - constituency/gum/const/GUM_news_imprisoned.ptb
      - constituency/gum/const/GUM_news_korea.ptb
      - constituency/gum/const/GUM_news_lanterns.ptb
      - constituency/gum/const/GUM_news_questionnaire.ptb
      - constituency/gum/const/GUM_news_soccer.ptb
      - constituency/gum/const/GUM_news_stampede.ptb
      - constituency/gum/const/GUM_news_taxes.ptb
      - constituency/gum/const/GUM_news_warhol.ptb
      - constituency/gum/const/GUM_news_warming.ptb
      - constituency/gum/const/GUM_news_worship.ptb
      - constituency/gum/const/GUM_voyage_chatham.ptb
      - constituency/gum/const/GUM_voyage_cleveland.ptb
      - constituency/gum/const/GUM_voyage_cuba.ptb
      - constituency/gum/const/GUM_voyage_fortlee.ptb
      - constituency/gum/const/GUM_voyage_guadeloupe.ptb
      - constituency/gum/const/GUM_voyage_isfahan.ptb
      - constituency/gum/const/GUM_voyage_lodz.ptb
      - constituency/gum/const/GUM_voyage_merida.ptb
      - constituency/gum/const/GUM_voyage_phoenix.ptb
      - constituency/gum/const/GUM_voyage_socotra.ptb
      - constituency/gum/const/GUM_voyage_sydfynske.ptb
      - constituency/gum/const/GUM_voyage_thailand.ptb
      - constituency/gum/const/GUM_voyage_tulsa.ptb
      - constituency/gum/const/GUM_voyage_york.ptb
    valid:
      - constituency/gum/const/GUM_academic_exposure.ptb
      - constituency/gum/const/GUM_academic_librarians.ptb
      - constituency/gum/const/GUM_bio_byron.ptb
      - constituency/gum/const/GUM_bio_emperor.ptb
      - constituency/gum/const/GUM_court_loan.ptb
      - constituency/gum/const/GUM_court_negligence.ptb
      - constituency/gum/const/GUM_interview_cyclone.ptb
      - constituency/gum/const/GUM_interview_gaming.ptb
      - constituency/gum/const/GUM_news_homeopathic.ptb
      - constituency/gum/const/GUM_news_iodine.ptb
      - constituency/gum/const/GUM_voyage_athens.ptb
      - constituency/gum/const/GUM_voyage_coron.ptb
    test:
      - constituency/gum/const/GUM_academic_discrimination.ptb
      - constituency/gum/const/GUM_academic_eegimaa.ptb
      - constituency/gum/const/GUM_bio_dvorak.ptb
      - constituency/gum/const/GUM_bio_jespersen.ptb
      - constituency/gum/const/GUM_court_insanity.ptb
      - constituency/gum/const/GUM_court_mitigation.ptb
      - constituency/gum/const/GUM_interview_hill.ptb
      - constituency/gum/const/GUM_interview_libertarian.ptb
      - constituency/gum/const/GUM_news_nasa.ptb
      - constituency/gum/const/GUM_news_sensitive.ptb
      - constituency/gum/const/GUM_voyage_oakland.ptb
      - constituency/gum/const/GUM_voyage_vavau.ptb
